#include "compiler/fuse/lower.h"
#include "base/lent_arguments.h"

#include <algorithm>

#include "base/axes.h"
#include "base/extents.h"
#include "compiler/describe.h"
#include "compiler/fuse/attention.h"
#include "compiler/fuse/elements.h"
#include "compiler/fuse/matrices.h"
#include "compiler/fuse/nest.h"
#include "ir/constant.h"
#include "primitives/assemble.h"
#include "primitives/projection.h"
#include "primitives/reduce.h"
#include "primitives/windows.h"

namespace lisse {
namespace {

class Lowerer {
 public:
  Lowerer(const Graph& graph, const LoweringTarget& target)
      : graph_(graph),
        roots_(graph),
        fusion_(fuse(graph, roots_)),
        target_(target),
        tensors_(graph.value_count(), kNoTensor) {}

  Program run() {
    for (const ValueId input : graph_.inputs()) tensor_of(input);
    program_.arguments = graph_.inputs().size();
    for (const Group& group : fusion_.groups) {
      const size_t first_launch = program_.launches.size();
      const Node& first = *group.roots[0];
      const auto is_product = [](const Node* root) { return root->op->lowering() == Lowering::kContraction; };
      if (const auto dot = std::find_if(group.roots.begin(), group.roots.end(), is_product); dot != group.roots.end()) {
        lower_matmul(group, **dot);
      } else if (const auto* running = first.op->as<Cumulative>()) {
        lower_cumulative(first, *running);
      } else if (first.op->lowering() == Lowering::kUpdate) {
        lower_update(first);
      } else if (first.op->lowering() == Lowering::kHost) {
        lower_host(first);
      } else if (target_.is_cpu && is_worth_streaming(group)) {
        lower_streams(group);
      } else {
        lower_loops(group);
      }
      describe_launches(graph_, roots_, group, program_, first_launch);
    }
    for (const ValueId output : graph_.outputs()) program_.outputs.push_back(memory_of(output));
    return std::move(program_);
  }

 private:
  // Writes the kernel's stores for these axes. It is called again each time that the axes are refined.
  using Body = std::function<void(Elements& elements, const Nest& nest, Kernel& kernel)>;
  struct Built {
    Kernel kernel;
    std::vector<TensorId> buffers;
  };

  TensorId new_tensor(const ArrayType& type) {
    type.nbytes();  // refuses an impossible size before any arithmetic on it
    program_.tensors.push_back({type});
    return static_cast<TensorId>(program_.tensors.size() - 1);
  }

  TensorId tensor_of(ValueId value) {
    if (tensors_[value] == kNoTensor) {
      tensors_[value] = new_tensor(graph_.type(value));
      program_.tensors.back().value = value;
      if (const Array* constant = constant_of(graph_, value)) program_.tensors.back().constant = *constant;
    }
    return tensors_[value];
  }

  TensorId memory_of(ValueId value) { return tensor_of(memory_source(graph_, value)); }

  Elements new_elements() {
    return {graph_, roots_, [this](ValueId value) { return tensor_of(value); }};
  }

  Built build(Nest& nest, const Body& body, bool may_split_row = true) {
    while (true) {
      Elements elements = new_elements();
      Kernel kernel{.extents = nest.extents(), .row_axes = nest.row_axes(), .exprs = {}, .stores = {}};
      body(elements, nest, kernel);
      keep_needed(elements.loops().nodes(), kernel);
      if (!nest.refine(kernel, may_split_row ? nest.axes() : nest.row_axes()))
        return {std::move(kernel), elements.buffers()};
    }
  }

  void launch(Built built, const Domain& domain) {
    const TaskGrid grid = grid_for(built.kernel, domain);
    launch_on(grid, std::move(built));
  }

  void launch_on(const TaskGrid& grid, Built built) {
    program_.launches.push_back({LoopLaunch{std::move(built.kernel), grid}, std::move(built.buffers)});
  }

  // Without a reduction only the last axis need be inner, which leaves the most rows to share out.
  static void keep_one_inner_axis(Kernel& kernel) {
    kernel.row_axes = std::max(kernel.row_axes, static_cast<int>(kernel.extents.size()) - 1);
  }

  // Computes a root that isn't a reduction at `offset`, and stores the results that others need.
  void compute_root(const Node& root, Expr offset, Elements& elements, Kernel& kernel) {
    if (is_stored_by_pieces(graph_, root)) return store_pieces(root, offset, elements, kernel);
    for (const ValueId output : root.outputs) {
      const Expr value = elements.compute(output, elements.position(output, offset));
      elements.define(output, value);
      if (fusion_.is_stored[output])
        kernel.stores.push_back({elements.buffer_for(tensor_of(output)), offset.id, value.id});
    }
  }

  void store_pieces(const Node& root, Expr offset, Elements& elements, Kernel& kernel) {
    const int64_t axis = root.op->as<Concatenate>()->axis();
    const Index at = elements.position(root.inputs[0], offset);
    const Ints extents = static_sizes(graph_.type(root.outputs[0]).shape);
    Index place = at;
    for (const Operand& piece : elements.operands(root)) {
      const Expr value = piece.load(at);
      kernel.stores.push_back(
          {elements.buffer_for(tensor_of(root.outputs[0])), elements.loops().linearize(place, extents).id, value.id});
      place[axis] = place[axis] + piece.extents()[axis];
    }
  }

  // ---- Loops

  // A reduction's store. It goes to `target` if the kernel finishes it, and otherwise to partial results.
  struct Reduction {
    ScalarOp op;
    Domain own;  // the domain that it would have alone
    TensorId target, partials = kNoTensor;
    int64_t parts = 1;  // for each result
  };

  void store_reduction(Reduction& reduction, Expr operand, Elements& elements, const Nest& nest, Kernel& kernel) {
    LoopBuilder& loops = elements.loops();
    Store store;
    if (reduction.own.period != 0) {
      reduction.parts = column_parts(reduction.own);
      store = {0, (loops.part() * reduction.own.row_length + nest.column(loops)).id, operand.id, kNoExpr, reduction.op};
    } else if (reduction.own.splits_rows()) {
      kernel.row_axes = nest.split_axis();
      reduction.parts = kernel.rows() / reduction.own.rows() * split_tiles(nest);
      store = {0, (nest.offset(loops, 0, kernel.row_axes) * split_tiles(nest) + loops.part()).id,
               loops.row_reduce(reduction.op, operand).id};
    } else {
      store = {0, nest.row(loops).id, loops.row_reduce(reduction.op, operand).id};
    }
    if (reduction.parts > 1) {
      const ArrayType result = program_.tensors[reduction.target].type;
      if (reduction.partials == kNoTensor) reduction.partials = new_tensor(result);
      program_.tensors[reduction.partials].type.shape = {element_count(result.shape), reduction.parts};
    }
    store.buffer = elements.buffer_for(reduction.parts > 1 ? reduction.partials : reduction.target);
    kernel.stores.push_back(store);
  }

  // Combines partial results, which is the same kind of reduction on far fewer elements.
  void finish_reduction(const Reduction& done) {
    if (done.parts == 1) return;
    const ArrayType type = program_.tensors[done.partials].type;
    const int64_t size = element_count(type.shape).value();
    Reduction last{
        done.op,
        done.own.period != 0 ? Domain{size, done.own.row_length, done.parts} : Domain{size, done.parts, 0, true},
        done.target};
    last.own.is_last_stage = true;
    Nest nest(last.own.rows(), last.own.row_length);
    launch(build(nest,
                 [&](Elements& elements, const Nest& axes, Kernel& kernel) {
                   const Expr part = elements.loops().load(elements.buffer_for(done.partials), type.dtype,
                                                           axes.element(elements.loops()));
                   store_reduction(last, part, elements, axes, kernel);
                 }),
           last.own);
    finish_reduction(last);
  }

  void lower_loops(const Group& group) {
    const Domain& domain = group.domain;
    std::unordered_map<const Node*, Reduction> reductions;
    const auto body = [&](Elements& elements, const Nest& nest, Kernel& kernel) {
      LoopBuilder& loops = elements.loops();
      if (domain.row_length == 0) keep_one_inner_axis(kernel);
      for (const Node* root : group.roots) {
        const Domain own = domain_of(graph_, *root);
        const auto* reduce = root->op->as<Reduce>();
        if (reduce == nullptr) {
          compute_root(*root, own.size == domain.size ? nest.element(loops) : nest.row(loops), elements, kernel);
          continue;
        }
        const ValueId result = root->outputs[0];
        const Expr operand = elements.operands(*root)[0].load(elements.position(root->inputs[0], nest.element(loops)));
        if (own.reduces_rows) elements.define(result, loops.row_reduce(reduce->op(), operand));
        if (!fusion_.is_stored[result]) continue;
        Reduction& reduction =
            reductions.try_emplace(root, Reduction{reduce->op(), own, tensor_of(result)}).first->second;
        store_reduction(reduction, operand, elements, nest, kernel);
      }
    };
    Nest nest = domain.row_length == 0 ? Nest(1, domain.size) : Nest(domain.rows(), domain.row_length);
    Built built = build(nest, body);
    if (domain.row_length == 0) arrange_in_bands(built.kernel);
    // A transpose writes in strips that memory can't fetch ahead, so it gains from streaming at a smaller size.
    const int64_t least_streamed = built.kernel.in_bands ? 1 << 21 : 1 << 23;
    built.kernel.streams = domain.row_length == 0 && domain.size >= least_streamed;
    launch(std::move(built), domain);
    for (const Node* root : group.roots) {
      if (const auto found = reductions.find(root); found != reductions.end()) finish_reduction(found->second);
    }
  }

  // One light reduction of a matrix that is too large for the cache, as a product with a vector is.
  bool is_worth_streaming(const Group& group) const {
    constexpr int64_t kLeastSize = 1 << 19, kLeastRows = 64, kLeastRowLength = 256, kMostWeight = 20;
    const Domain& domain = group.domain;
    const Node& first = *group.roots[0];
    const auto is_per_row = [&](const Node* root) { return domain_of(graph_, *root).size < domain.size; };
    return domain.size >= kLeastSize && domain.row_length >= kLeastRowLength && domain.rows() >= kLeastRows &&
           !domain.splits_rows() && (domain.period == 0 || domain.period == domain.rows()) &&
           first.op->as<Reduce>() != nullptr && roots_.weight(first) <= kMostWeight &&
           std::all_of(group.roots.begin() + 1, group.roots.end(), is_per_row);
  }

  // A core draws almost twice as much from memory in several long streams as in one. So each row of the kernel does
  // the work of one row from each eighth of the matrix.
  void lower_streams(const Group& group) {
    constexpr int kStreams = 8;
    const Node& root = *group.roots[0];
    const ScalarOp op = root.op->as<Reduce>()->op();
    const ValueId result = root.outputs[0];
    const DType dtype = graph_.type(result).dtype;
    const int64_t rows = group.domain.rows(), length = group.domain.row_length, share = ceil_divide(rows, kStreams);
    const bool by_rows = group.domain.reduces_rows;
    const Domain domain{share * length, length, by_rows ? 0 : share, by_rows, false, true};
    Reduction columns{op, domain, by_rows ? kNoTensor : tensor_of(result)};
    const auto body = [&](Elements& elements, const Nest& nest, Kernel& kernel) {
      LoopBuilder& loops = elements.loops();
      const auto operand_in = [&](Expr row) {
        return elements.operands(root)[0].load(elements.position(root.inputs[0], row * length + nest.column(loops)));
      };
      Expr total;
      for (int stream = 0; stream < kStreams; ++stream) {
        if (by_rows) {
          // The last stream may repeat a few rows of the one before.
          const Expr row = nest.row(loops) + std::min(stream * share, rows - share);
          const Expr sum = loops.row_reduce(op, operand_in(row));
          elements.define(result, sum);
          if (fusion_.is_stored[result])
            kernel.stores.push_back({elements.buffer_for(tensor_of(result)), row.id, sum.id});
          for (const Node* later : Span(group.roots).from(1)) compute_root(*later, row, elements, kernel);
          continue;
        }
        const Expr row = nest.row(loops) + stream * share, exists = loops.within(row, 0, rows);
        const Expr term = loops.select(exists, loops.guarded(exists, [&] { return operand_in(row); }),
                                       loops.literal(identity_of(op, dtype), dtype));
        total = total.is_null() ? term : loops.apply(op, {term, total});
      }
      if (!by_rows) store_reduction(columns, total, elements, nest, kernel);
    };
    Nest nest(share, length);
    launch(build(nest, body), domain);
    finish_reduction(columns);
  }

  // ---- Updates and host calls

  // Runs along each row, or down the columns if further axes follow.
  void lower_cumulative(const Node& node, const Cumulative& running) {
    const ArrayType& type = graph_.type(node.outputs[0]);
    const Ints extents = static_sizes(type.shape);
    const int64_t axis = running.axis(), length = extents[axis], size = product_of(extents);
    const int64_t inner = product_of({extents.begin() + axis + 1, extents.end()});
    const int64_t row_length = inner == 1 ? length : inner;
    // A running sum is one long chain of additions. In float32 it would be 1% off after a million.
    // A GPU has cut it into pieces instead.
    const DType wide = target_.is_cpu && type.dtype == float32 && running.is_linear() ? float64 : type.dtype;
    const auto body = [&](Elements& elements, const Nest& axes, Kernel& kernel) {
      LoopBuilder& loops = elements.loops();
      const Expr row = axes.row(loops), column = axes.column(loops), step = inner == 1 ? column : row % length;
      const Expr place = running.reverse() ? step * -1 + (length - 1) : step;
      const Expr offset = inner == 1 ? row * length + place : (row - step + place) * inner + column;
      const Expr x = loops.convert(elements.operands(node)[0].load(elements.position(node.inputs[0], offset)), wide);
      const Expr total = loops.running(running.op(), x, inner == 1 ? Expr() : loops.within(step, 0, 1));
      kernel.stores.push_back(
          {elements.buffer_for(tensor_of(node.outputs[0])), offset.id, loops.convert(total, type.dtype).id});
    };
    Nest nest(size / row_length, row_length);
    Built built = build(nest, body);
    const TaskGrid grid = ordered_grid(built.kernel, inner == 1 ? 1 : length, /*may_split_rows=*/inner > 1);
    launch_on(grid, std::move(built));
  }

  void lower_update(const Node& node) {
    const TensorId base = memory_of(node.inputs[0]), result = tensor_of(node.outputs[0]);
    program_.launches.push_back({CopyLaunch{}, {result, base}});
    const UpdateDomain domain = node.op->update_domain(graph_.types(node.inputs));
    if (domain.extents.contains(0)) return;
    const int64_t size = product_of(domain.extents);
    const int64_t ordered = product_of({domain.extents.begin(), domain.extents.begin() + domain.ordered_axes});
    const ArrayType& type = graph_.type(node.outputs[0]);

    Nest nest(ordered, size / ordered);
    Built built = build(nest, [&](Elements& elements, const Nest& axes, Kernel& kernel) {
      LoopBuilder& loops = elements.loops();
      const int buffer = elements.buffer_for(result);
      const auto offset = [&](const Index& at) { return loops.linearize(at, static_sizes(type.shape)); };
      std::vector<Operand> in = elements.operands(node);
      in[0] = Operand(type, [&](const Index& at) { return loops.load(buffer, type.dtype, offset(at)); });
      const Update update = node.op->lower_update(loops, in, loops.delinearize(axes.element(loops), domain.extents));
      kernel.ordered = ordered > 1;
      keep_one_inner_axis(kernel);
      kernel.stores.push_back({buffer, offset(update.destination).id, update.value.id, update.guard.id});
    });
    // Each position along the batch axes has its own array. Windows that overlap only exactly meet column by column.
    const auto* scatter = node.op->as<Scatter>();
    const int64_t batch_axes = scatter != nullptr ? scatter->windows().batch_axes : 0;
    const int64_t arrays = product_of({domain.extents.begin(), domain.extents.begin() + batch_axes});
    const bool by_columns = scatter != nullptr && element_count(scatter->windows().sizes) == 1;
    const TaskGrid grid = ordered == arrays ? grid_for(built.kernel, {size})
                                            : ordered_grid(built.kernel, built.kernel.rows() / arrays, by_columns);
    launch_on(grid, std::move(built));
  }

  void lower_host(const Node& node) {
    std::vector<TensorId> arrays;
    for (size_t i = 0; i < node.inputs.size(); ++i) arrays.push_back(tensor_of(operand_memory(graph_, node, i)));
    for (const ValueId output : node.outputs) arrays.push_back(tensor_of(output));
    if (std::optional<PlacedAttention> attention = place_attention(graph_, node)) {
      program_.launches.push_back({AttentionLaunch{std::move(attention->shape)}, std::move(arrays)});
      return;
    }
    if (const auto* projection = node.op->as<Projection>()) {
      program_.launches.push_back({ProjectionLaunch{projection->shape(graph_.types(node.inputs))}, std::move(arrays)});
      return;
    }
    if (const std::optional<ControlStep> step = target_.compile_control_flow(*node.op, graph_.types(node.inputs))) {
      arrays.push_back(new_tensor({uint8, {static_cast<int64_t>(step->scratch_bytes)}}));
      const std::string name = (step->is_native ? "native " : "") + std::string(node.op->name());
      program_.launches.push_back({HostLaunch{name, step->routine, step->work, step->in_place}, std::move(arrays)});
      return;
    }
    program_.launches.push_back(
        {HostLaunch{std::string(node.op->name()), node.op->host_routine(graph_.types(node.inputs), node.where)},
         std::move(arrays)});
  }

  // ---- Matrix products

  // Reads the operand where it is if the tiles can, or else computes it by blocks, or else copies it whole.
  void add_operand(const Matrices& operand, bool is_lhs, MatmulLaunch& matmul, std::vector<TensorId>& arrays) {
    MatrixView& view = is_lhs ? matmul.shape.lhs : matmul.shape.rhs;
    if (const auto strided = operand.strided(); strided && (is_lhs || strided->view.is_even())) {
      view = strided->view;
      arrays.push_back(strided->tensor);
      return;
    }
    const MatmulBlocking& blocking = matmul.blocking;
    if (auto produced = operand.produced(is_lhs ? blocking.strip_rows() : blocking.columns, blocking.depth)) {
      view = produced->view;
      arrays.insert(arrays.end(), produced->tensors.begin(), produced->tensors.end());
      (is_lhs ? matmul.lhs_producer : matmul.rhs_producer) = std::move(produced->kernel);
      return;
    }
    const int64_t size = operand.batch() * operand.free() * operand.depth();
    const TensorId copy = new_tensor({matmul.dtype, {size}});
    Nest nest(1, size);
    launch(build(nest,
                 [&](Elements& elements, const Nest& axes, Kernel& kernel) {
                   const Expr offset = axes.element(elements.loops());
                   const Expr value = operand.element(elements, offset, true);
                   keep_one_inner_axis(kernel);
                   kernel.stores.push_back({elements.buffer_for(copy), offset.id, value.id});
                 }),
           {size});
    view = {0, {operand.batch(), size / operand.batch()}, {operand.free(), operand.depth()}, {operand.depth(), 1}};
    arrays.push_back(copy);
  }

  // A convolution sums over taps and then channels, but its kernel may lie the other way round. If no packed copy can
  // be kept, it is cheaper to follow the kernel, and let the windows jump.
  std::pair<Matrices, Matrices> operands_of(const Node& dot) {
    const auto elements_anew = [this] { return new_elements(); };
    const Matrices lhs(graph_, dot, 0, elements_anew), rhs(graph_, dot, 1, elements_anew);
    const auto is_even = [](const Matrices& operand) {
      const auto strided = operand.strided();
      return strided && strided->view.is_even();
    };
    if (LentArguments::are_expected() && !is_even(rhs) && is_even(rhs.with_last_depth_first()) && lhs.strided())
      return {lhs.with_last_depth_first(), rhs.with_last_depth_first()};
    return {lhs, rhs};
  }

  void lower_matmul(const Group& group, const Node& dot) {
    const ValueId product = dot.outputs[0];
    const DType dtype = graph_.type(product).dtype;
    const auto [lhs, rhs] = operands_of(dot);
    const MatmulShape shape{
        lhs.batch(), lhs.free(), rhs.free(), lhs.depth(), {}, {}, static_cast<int64_t>(itemsize(dtype))};
    MatmulLaunch matmul{dtype, shape, target_.choose_blocking(dtype, shape)};
    std::vector<TensorId> arrays;
    add_operand(lhs, true, matmul, arrays);
    matmul.rhs_array = arrays.size();
    add_operand(rhs, false, matmul, arrays);
    matmul.result_array = arrays.size();

    if (std::optional<Built> epilogue = epilogue_of(group, dot, matmul)) {
      arrays.insert(arrays.end(), epilogue->buffers.begin() + 1, epilogue->buffers.end());
      matmul.epilogue = std::move(epilogue->kernel);
    } else {
      arrays.push_back(tensor_of(product));
    }
    Group rest{group.roots, group.domain};
    std::erase_if(rest.roots, [&](const Node* root) { return root == &dot || matmul.epilogue; });
    program_.launches.push_back({std::move(matmul), std::move(arrays)});
    if (!rest.roots.empty()) lower_loops(rest);
  }

  // The rest of the group, on blocks of the product. A block's rows can't be cut into further axes, so what would
  // divide at every element for want of them is left to a kernel of its own.
  std::optional<Built> epilogue_of(const Group& group, const Node& dot, const MatmulLaunch& matmul) {
    if (group.roots.size() == 1) return std::nullopt;
    const ValueId product = dot.outputs[0];
    const auto body = [&](Elements& elements, const Nest& nest, Kernel& kernel) {
      LoopBuilder& loops = elements.loops();
      const Expr offset = nest.element(loops);
      const Expr value = loops.load(elements.buffer_for(kNoTensor), matmul.dtype,
                                    nest.row(loops) * matmul.blocking.columns + nest.column(loops));
      elements.define(product, value);
      if (fusion_.is_stored[product])
        kernel.stores.push_back({elements.buffer_for(tensor_of(product)), offset.id, value.id});
      for (const Node* root : group.roots) {
        if (root != &dot) compute_root(*root, offset, elements, kernel);
      }
    };
    Nest nest(group.domain.size / matmul.shape.columns, matmul.shape.columns);
    Built epilogue = build(nest, body, /*may_split_row=*/false);
    if (disorder_of(epilogue.kernel) == Disorder::kDivides) return std::nullopt;
    return epilogue;
  }

  const Graph& graph_;
  const Roots roots_;
  const Fusion fusion_;
  const LoweringTarget& target_;
  std::vector<TensorId> tensors_;  // for each value that is in memory
  Program program_;
};

}  // namespace

Program lower_to_kernels(const Graph& graph, const LoweringTarget& target) { return Lowerer(graph, target).run(); }

}  // namespace lisse
