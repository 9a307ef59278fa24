// Generated matrix products. Convolutions come here too, as products of views.

#include "compiler/gpu/operands.h"
#include "compiler/gpu/scalar_ops.h"
#include "compiler/gpu/schedules.h"
#include "compiler/gpu/values.h"

namespace lisse::gpu {
namespace {

// A block has a tile of the result, and its threads a square of 16 by 16, each with 4 by 4 sums in registers.
constexpr int64_t kTile = 64, kThreadsASide = 16, kEach = kTile / kThreadsASide, kTileDepth = 16;
// One more column than needed keeps the rows of a tile in different banks.
constexpr int64_t kTileStride = kTile + 1;
// A narrower result would leave most of a tile empty, and a smaller product gains nothing from sharing its loads.
constexpr int64_t kLeastTiledSide = 24;
constexpr double kLeastTiledWork = 1 << 20;

class Multiplier {
 public:
  Multiplier(const MatmulLaunch& matmul, bool is_tiled)
      : matmul_(matmul),
        shape_(matmul.shape),
        type_(type_of(matmul.dtype)),
        lhs_(lhs_of(matmul)),
        rhs_(rhs_of(matmul)),
        source_(is_tiled ? "tiles" : "products", is_wide()) {
    source_.line("const index rows = {};", source_.number(shape_.rows));
    source_.line("const index columns = {};", source_.number(shape_.columns));
    source_.line("const index depth = {};", source_.number(shape_.depth));
  }

  // A thread for each element of the result.
  Call direct(const Properties& device) && {
    const int64_t size = shape_.batch * shape_.rows * shape_.columns;
    source_.line("const index element = BLOCK * THREADS + THREAD;");
    source_.line("if (element >= {}) return;", source_.number(size));
    const auto [line, column] = source_.split("element", shape_.columns);
    const auto [matrix, row] = source_.split(line, shape_.rows);
    source_.line("const index matrix = {};", matrix);
    source_.line("{} sum = 0;", type_);
    source_.open("for (index k = 0; k < depth; ++k)");
    const std::string left = element_of(lhs_, "rows", row, "k");
    accumulate("sum", left, element_of(rhs_, "columns", column, "k"));
    source_.close();
    finish_element(row, column, "sum");
    return std::move(source_).finish(ceil_divide(size, kBlockThreads), device);
  }

  Call tiled(const Properties& device) && {
    const int64_t down = ceil_divide(shape_.rows, kTile), across = ceil_divide(shape_.columns, kTile);
    const auto [band, left] = source_.split("BLOCK", across);
    const auto [matrix, top] = source_.split(band, down);
    source_.line("const index matrix = {0}, top = {1} * {3}, left = {2} * {3};", matrix, top, left, kTile);
    source_.line("const index y = THREAD / {0}, x = THREAD % {0};", kThreadsASide);
    source_.line("{0} sums[{1}][{1}];", type_, kEach);
    for_each_sum([&] { source_.line("sums[i][j] = 0;"); });

    source_.open("for (index reached = 0; reached < depth; reached += {})", kTileDepth);
    const std::string lhs = load_tile(lhs_, 0, "top", "rows"), rhs = load_tile(rhs_, 1, "left", "columns");
    source_.line("BARRIER;");
    source_.open("UNROLLED for (int k = 0; k < {}; ++k)", kTileDepth);
    for_each_sum([&] {
      accumulate("sums[i][j]", fmt::format("{}[k * {} + y + i * {}]", lhs, kTileStride, kThreadsASide),
                 fmt::format("{}[k * {} + x + j * {}]", rhs, kTileStride, kThreadsASide));
    });
    source_.close();
    source_.line("BARRIER;");
    source_.close();

    for_each_sum([&] {
      source_.line("const index row = top + y + i * {0}, column = left + x + j * {0};", kThreadsASide);
      source_.open("if (row < rows && column < columns)");
      finish_element("row", "column", "sums[i][j]");
      source_.close();
    });
    return std::move(source_).finish(shape_.batch * down * across, device);
  }

 private:
  bool is_wide() const {
    const Kernel result{.extents = {shape_.batch, shape_.rows, shape_.columns}, .exprs = {}, .stores = {}};
    return needs_wide_indices(result) || needs_wide_indices(lhs_.kernel) || needs_wide_indices(rhs_.kernel) ||
           (matmul_.epilogue && needs_wide_indices(*matmul_.epilogue));
  }

  void for_each_sum(const std::function<void()>& visit) {
    source_.open("UNROLLED for (int i = 0; i < {}; ++i)", kEach);
    source_.open("UNROLLED for (int j = 0; j < {}; ++j)", kEach);
    visit();
    source_.close(2);
  }

  void accumulate(const std::string& sum, const std::string& x, const std::string& y) {
    const DType dtype = matmul_.dtype;
    source_.line("{} = {};", sum,
                 is_floating(dtype)
                     ? fmt::format("fma({}, {}, {})", x, y, sum)
                     : combined_text(ScalarOp::kAdd, combined_text(ScalarOp::kMul, x, y, dtype), sum, dtype));
  }

  std::string in_batch(const std::string& row, const char* rows) {
    return shape_.batch == 1 ? row : source_.index(fmt::format("matrix * {} + {}", rows, row), "row");
  }

  std::string element_of(const MatrixOperand& operand, const char* frees, const std::string& free,
                         const std::string& k) {
    Values values(source_, operand.kernel, operand.first_array);
    values.place_row(operand.rows_are_free ? in_batch(free, frees) : in_batch(k, "depth"));
    values.place_column(operand.rows_are_free ? k : free);
    return values.get(operand.element());
  }

  // Neighbouring threads read neighbouring memory. Past the edges a tile has zeros.
  std::string load_tile(const MatrixOperand& operand, int slot, const char* start, const char* frees) {
    std::string tile = source_.shared(matmul_.dtype, slot, kTileDepth * kTileStride);
    source_.open("UNROLLED for (int step = 0; step < {}; ++step)", kTile * kTileDepth / kBlockThreads);
    const bool along_depth = operand.lies_along_depth;
    const int64_t width = along_depth ? kTileDepth : kTile;
    source_.line("const index {0} = THREAD % {2}, {1} = THREAD / {2} + step * {3};", along_depth ? "k" : "f",
                 along_depth ? "f" : "k", width, kBlockThreads / width);
    source_.line("const index at_free = {} + f, at_depth = reached + k;", start);
    source_.line("{} element = 0;", type_);
    source_.open("if (at_free < {} && at_depth < depth)", frees);
    source_.line("element = {};", element_of(operand, frees, "at_free", "at_depth"));
    source_.close();
    source_.line("{}[k * {} + f] = element;", tile, kTileStride);
    source_.close();
    return tile;
  }

  void finish_element(const std::string& row, const std::string& column, const std::string& sum) {
    const std::string line = in_batch(row, "rows");
    const int result = static_cast<int>(matmul_.result_array);
    if (!matmul_.epilogue)
      return source_.line("AT({}, {}, {} * columns + {}) = {};", type_, source_.array(result), line, column, sum);
    Values values(source_, *matmul_.epilogue, result - 1);
    values.place_row(line);
    values.place_column(column);
    values.set_loads(0, sum);
    for (const Store& store : matmul_.epilogue->stores) values.get(store.value);
    for (const Store& store : matmul_.epilogue->stores) values.store(store);
  }

  const MatmulLaunch& matmul_;
  const MatmulShape& shape_;
  const std::string type_;
  const MatrixOperand lhs_, rhs_;
  Source source_;
};

}  // namespace

Call matmul_call(const MatmulLaunch& matmul, const Setting& setting) {
  const MatmulShape& shape = matmul.shape;
  const bool is_tiled =
      std::min(shape.rows, shape.columns) >= kLeastTiledSide && shape.multiplications() >= kLeastTiledWork;
  return is_tiled ? Multiplier(matmul, true).tiled(setting.device) : Multiplier(matmul, false).direct(setting.device);
}

}  // namespace lisse::gpu
