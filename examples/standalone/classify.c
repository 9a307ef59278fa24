/* Classifies Fashion-MNIST's test images with a network that build.py compiled.
 *
 * Usage: classify WEIGHTS IMAGES LABELS [SCORES], where the two IDX files are not compressed. */

#include <stdio.h>

#include "cnn.h"

enum { kPixels = 28 * 28, kClasses = 10, kImagesHeader = 16, kLabelsHeader = 8 };

static int fail(const char* reason) {
  fprintf(stderr, "classify: %s\n", reason);
  return 1;
}

int main(int count, char** words) {
  if (count < 4) return fail("give the weights, the images and the labels");
  cnn_model* model = cnn_load(words[1]);
  if (!model) return fail(cnn_error());
  FILE *images = fopen(words[2], "rb"), *labels = fopen(words[3], "rb");
  FILE* record = count > 4 ? fopen(words[4], "wb") : NULL;
  if (!images || !labels || (count > 4 && !record)) return fail("cannot open a file");
  fseek(images, kImagesHeader, SEEK_SET);
  fseek(labels, kLabelsHeader, SEEK_SET);

  int seen = 0, right = 0;
  for (uint8_t image[kPixels]; fread(image, sizeof(image), 1, images) == 1; ++seen) {
    float scores[kClasses];
    if (cnn_run(model, image, scores) != 0) return fail(cnn_error());
    int best = 0;
    for (int i = 1; i < kClasses; ++i) best = scores[i] > scores[best] ? i : best;
    right += best == fgetc(labels);
    if (record) fwrite(scores, sizeof(scores), 1, record);
  }
  printf("%d of %d right\n", right, seen);
  cnn_free(model);
  return record && fclose(record) != 0 ? fail("cannot write the scores") : 0;
}
