"""Small configurations of transformers' architectures through torch.compile, with no fallback, against eager PyTorch.

LISSE_TEST_ALL_ARCHITECTURES=1 runs them all, and not just one each of text, vision and speech.
"""

import os

import pytest
import torch
import transformers

import lisse.torch

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48}
TEXT = {**SIZES, "vocab_size": 99, "pad_token_id": 0}
DECODER = {**TEXT, "num_key_value_heads": 2, "use_cache": False}
IMAGES = {**SIZES, "image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SEQUENCES = {
    **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in (("layers", 1), ("ffn_dim", 48))},
    **{"d_model": 32, "encoder_attention_heads": 4, "decoder_attention_heads": 4, "vocab_size": 99, "use_cache": False},
    **{"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1},
}
WAVES = {**SIZES, "conv_dim": [8, 8], "conv_stride": [5, 2], "conv_kernel": [10, 3], "num_conv_pos_embeddings": 16}


def tokens():
    mask = (torch.arange(19) < torch.tensor([[19], [12]])).long()
    return {"input_ids": torch.randint(3, 99, (2, 19)) * mask, "attention_mask": mask}


def labelled_tokens():
    return {**tokens(), "labels": torch.randint(3, 99, (2, 19))}


def pixels():
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def spectra():
    return {"input_features": torch.randn(2, 8, 40), "decoder_input_ids": torch.randint(3, 99, (2, 7))}


def waves():
    return {"input_values": torch.randn(2, 400)}


# The class, its configuration, and its inputs.
ARCHITECTURES = {
    "llama": ("LlamaForCausalLM", DECODER, labelled_tokens),
    "resnet": ("ResNetForImageClassification", {**STAGES, "embedding_size": 8}, pixels),
    "whisper": (
        "WhisperForConditionalGeneration",
        {**SEQUENCES, "num_mel_bins": 8, "max_source_positions": 20},
        spectra,
    ),
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 32, "n_layer": 1, "n_head": 4, "vocab_size": 99}, labelled_tokens),
    "bert": ("BertForMaskedLM", TEXT, labelled_tokens),
    "t5": (
        "T5ForConditionalGeneration",
        {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4, "vocab_size": 99}
        | {"decoder_start_token_id": 0, "use_cache": False},
        labelled_tokens,
    ),
    "bart": ("BartForConditionalGeneration", SEQUENCES, labelled_tokens),
    "deberta": ("DebertaV2Model", {**TEXT, "relative_attention": True, "pos_att_type": ["p2c", "c2p"]}, tokens),
    "gemma2": ("Gemma2ForCausalLM", {**DECODER, "head_dim": 8, "sliding_window": 5}, labelled_tokens),
    "bloom": ("BloomForCausalLM", {"hidden_size": 32, "n_layer": 1, "n_head": 4, "vocab_size": 99}, labelled_tokens),
    "vit": ("ViTForImageClassification", IMAGES, pixels),
    "swin": (
        "SwinModel",
        {"image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4},
        pixels,
    ),
    "convnext": ("ConvNextModel", {**STAGES, "num_stages": 2, "layer_scale_init_value": 0.5}, pixels),
    "dinov2": ("Dinov2Model", {**IMAGES, "image_size": 48}, pixels),  # which interpolates its positions
    "segformer": (
        "SegformerForSemanticSegmentation",
        {**STAGES, "num_encoder_blocks": 2, "num_attention_heads": [1, 2], "sr_ratios": [2, 1]}
        | {"patch_sizes": [7, 3], "strides": [4, 2], "mlp_ratios": [2, 2], "decoder_hidden_size": 16},
        pixels,
    ),
    "clip": (
        "CLIPModel",
        {"text_config": TEXT | {"bos_token_id": 1, "eos_token_id": 2}, "vision_config": IMAGES, "projection_dim": 16},
        lambda: tokens() | pixels(),
    ),
    "wav2vec2": ("Wav2Vec2ForCTC", {**WAVES, "num_conv_pos_embedding_groups": 2}, waves),
}
CHOSEN = list(ARCHITECTURES)[: None if os.environ.get("LISSE_TEST_ALL_ARCHITECTURES") else 3]


def output_and_gradients(model, forward, inputs):
    result = forward(**inputs)
    output = result.logits if "logits" in result else result[0]
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    loss = (output * weights).mean() + result.get("loss", 0)
    learned = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    gradients = torch.autograd.grad(loss, list(learned.values()), allow_unused=True, materialize_grads=True)
    return output, dict(zip(learned, gradients, strict=True))


@pytest.mark.parametrize("name", CHOSEN)
def test_outputs_and_gradients_agree_with_eager(name):
    torch.compiler.reset()
    torch.manual_seed(0)
    class_name, settings, make_inputs = ARCHITECTURES[name]
    kind = getattr(transformers, class_name)
    # Dropout draws other numbers than eager PyTorch's, so only the model with none is in training mode.
    model = kind(kind.config_class(**settings)).train(name == "resnet")
    inputs = make_inputs()
    compiled = torch.compile(model, backend="lisse", options={"fallback": False})
    expected, expected_gradients = output_and_gradients(model, model, inputs)
    before = lisse.stats().kernels_launched
    output, gradients = output_and_gradients(model, compiled, inputs)
    assert lisse.stats().kernels_launched > before + 20

    torch.testing.assert_close(output, expected, rtol=1e-4, atol=1e-5 * expected.abs().max().item())
    largest = max(gradient.abs().max().item() for gradient in expected_gradients.values())
    for parameter, wanted in expected_gradients.items():
        # A gradient that cancels to 0, as that of a key's bias does, is left with the rounding errors of larger ones.
        tolerance = 1e-4 * wanted.abs().max().item() + 1e-7 * largest
        torch.testing.assert_close(
            gradients[parameter], wanted, rtol=1e-4, atol=tolerance, msg=f"{parameter}: {{}}".format
        )
