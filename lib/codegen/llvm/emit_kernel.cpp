#include "codegen/llvm/codegen.h"
#include "codegen/llvm/emit.h"

namespace weft::llvm_codegen {
namespace {

using namespace loop;
using llvm::Value;

// The parameters of artifact::CpuKernel. The inner function has these too, then one for each
// argument.
enum Parameter : uint8_t { kArguments, kBegin, kEnd, kScratch, kBadIndex, kParameterCount };

class KernelEmitter {
 public:
  KernelEmitter(const Kernel& kernel, const Target& target, llvm::Function& function)
      : kernel_(kernel),
        target_(target),
        function_(function),
        builder_(llvm::BasicBlock::Create(function.getContext(), "entry", &function)),
        exprs_(builder_, target, function.getArg(kBadIndex)),
        amx_(builder_, exprs_, kernel, target),
        scratch_(plan_scratch(kernel)) {}

  void run() {
    unsigned next = kParameterCount;
    for (const Buffer& buffer : kernel_.parameters())
      exprs_.define_buffer(buffer, function_.getArg(next++));
    for (const Expr& symbol : symbols_of(kernel_))
      exprs_.define_symbol(symbol, function_.getArg(next++));
    amx_.begin();
    Grid grid(kernel_);
    const Axis task{Expr::var("task"), simplify(grid.volume())};
    substitute(grid.body, grid.position_of(task.var));
    emit_loop({For{task}, std::move(grid.body)}, function_.getArg(kBegin), function_.getArg(kEnd));
    amx_.end();
    builder_.CreateRetVoid();
  }

 private:
  void emit(const Body& body) {
    const auto is_local = [](const Stmt& stmt) {
      return stmt.as<Allocate>() && stmt.as<Allocate>()->scope == Scope::Local;
    };
    if (std::ranges::any_of(body, is_local) && std::ranges::any_of(body, holds_thread_loop)) {
      fail(
          "a CPU runs threads one after another, so their local buffers must be declared inside "
          "their loop");
    }
    const int64_t products = std::ranges::count_if(body, [](const Stmt& stmt) {
      return stmt.as<Tile>() && stmt.as<Tile>()->op == TileOp::MultiplyAdd;
    });
    if (products > 0) amx_.expect_products(products);
    for (const Stmt& stmt : body)
      std::visit([&](const auto& node) { emit(node, stmt); }, stmt.node);
  }

  void emit(const For& loop, const Stmt& stmt) {
    if (loop.kind != LoopKind::Vectorized)
      return emit_loop(stmt, builder_.getInt64(0), exprs_.emit(loop.axis.extent));
    const Range extent = exprs_.facts().range_of(loop.axis.extent);
    const auto lanes = static_cast<int64_t>(std::bit_ceil<uint64_t>(extent.max));
    const auto in_lanes = [&](bool masked) {
      exprs_.in_lanes(loop.axis, lanes, masked, [&] { emit(stmt.body); });
    };
    const auto tail = [&] { branch(lt(0, loop.axis.extent), [&] { in_lanes(true); }); };
    if (extent.min == lanes) return in_lanes(false);
    if (target_.has_cheap_masks || extent.max < lanes) return tail();
    branch(eq(loop.axis.extent, lanes), [&] { in_lanes(false); }, tail);
  }

  void emit(const If& node, const Stmt& stmt) {
    if (exprs_.has_lanes())
      return exprs_.guarded(exprs_.emit(node.condition), [&] { emit(stmt.body); });
    branch(node.condition, [&] { emit(stmt.body); });
  }

  void emit(const Allocate& node, const Stmt& /*stmt*/) {
    if (node.scope == Scope::Tile) return;
    const auto offset = scratch_.offsets.find(node.buffer);
    if (offset == scratch_.offsets.end()) return exprs_.allocate_on_stack(node.buffer);
    exprs_.define_buffer(node.buffer, builder_.CreatePtrAdd(function_.getArg(kScratch),
                                                            exprs_.emit(offset->second)));
  }

  static void emit(const Barrier& /*barrier*/, const Stmt& /*stmt*/) {}
  void emit(const Store& store, const Stmt& /*stmt*/) { exprs_.emit_store(store); }
  void emit(const Tile& /*tile*/, const Stmt& stmt) { amx_.emit(stmt); }

  void emit(const Prefetch& node, const Stmt& /*stmt*/) {
    Value* address = exprs_.address(node.buffer, node.offset);
    amx_.interleave([this, address] {
      // A read, into the second-level cache, of data.
      builder_.CreateIntrinsic(
          llvm::Intrinsic::prefetch, {address->getType()},
          {address, builder_.getInt32(0), builder_.getInt32(2), builder_.getInt32(1)});
    });
  }

  static void emit(const Block& block, const Stmt& /*stmt*/) {
    fail("block %{} has not been lowered", block.buffer.name());
  }

  void emit_loop(const Stmt& stmt, Value* begin, Value* end) {
    const Axis& axis = stmt.as<For>()->axis;
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* head = new_block(axis.var.name());
    llvm::BasicBlock* after = new_block("done");
    builder_.CreateCondBr(builder_.CreateICmpSLT(begin, end), head, after);
    builder_.SetInsertPoint(head);
    llvm::PHINode* index = builder_.CreatePHI(begin->getType(), 2);
    index->addIncoming(begin, before);
    exprs_.define_loop(axis, index, ++depth_);
    emit(stmt.body);
    --depth_;
    Value* next = builder_.CreateAdd(index, builder_.getInt64(1), "", true, true);
    index->addIncoming(next, builder_.GetInsertBlock());
    builder_.CreateCondBr(builder_.CreateICmpNE(next, end), head, after);
    builder_.SetInsertPoint(after);
  }

  void branch(
      const Expr& condition, const std::function<void()>& then,
      const std::function<void()>& otherwise = [] {}) {
    llvm::BasicBlock* yes = new_block("then");
    llvm::BasicBlock* no = new_block("else");
    llvm::BasicBlock* after = new_block("join");
    builder_.CreateCondBr(exprs_.emit(exprs_.facts()(condition)), yes, no);
    for (const auto& [block, body] : {std::pair(yes, &then), std::pair(no, &otherwise)}) {
      builder_.SetInsertPoint(block);
      (*body)();
      builder_.CreateBr(after);
    }
    builder_.SetInsertPoint(after);
  }

  llvm::BasicBlock* new_block(const std::string& name) {
    return llvm::BasicBlock::Create(function_.getContext(), name, &function_);
  }

  const Kernel& kernel_;
  const Target& target_;
  llvm::Function& function_;
  Builder builder_;
  ExprEmitter exprs_;
  AmxEmitter amx_;
  ScratchPlan scratch_;
  int depth_ = 0;
};

}  // namespace

void emit_kernel(const Kernel& kernel, const Target& target, llvm::Module& module) {
  Builder builder(module.getContext());
  llvm::Type* pointer = builder.getPtrTy();
  llvm::Type* integer = builder.getInt64Ty();
  std::vector<llvm::Type*> types = {pointer, integer, integer, pointer, pointer};
  const auto declare = [&](llvm::GlobalValue::LinkageTypes linkage, const std::string& name) {
    auto* function = llvm::Function::Create(
        llvm::FunctionType::get(builder.getVoidTy(), types, false), linkage, name, module);
    function->setDoesNotThrow();
    function->addFnAttr("min-legal-vector-width", fmt::to_string(target.vector_bytes * 8));
    function->addFnAttr("prefer-vector-width", fmt::to_string(target.vector_bytes * 8));
    return function;
  };
  llvm::Function* entry = declare(llvm::GlobalValue::ExternalLinkage, kernel.name);

  // The work is in a second function, because only parameters can be declared not to alias.
  types.insert(types.end(), kernel.parameters().size(), pointer);
  types.insert(types.end(), symbols_of(kernel).size(), integer);
  llvm::Function* body = declare(llvm::GlobalValue::InternalLinkage, kernel.name + ".body");
  for (llvm::Argument& parameter : body->args()) {
    if (parameter.getType() == pointer) parameter.addAttr(llvm::Attribute::NoAlias);
  }
  for (size_t index = 0; index < kernel.inputs.size() && kernel.outputs.size() == 1; ++index) {
    if (!may_overwrite(kernel.outputs.front(), kernel.inputs[index])) continue;
    for (const size_t shared : {index, kernel.inputs.size()})
      body->removeParamAttr(kParameterCount + shared, llvm::Attribute::NoAlias);
  }
  KernelEmitter(kernel, target, *body).run();

  builder.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "entry", entry));
  std::vector<Value*> args;
  for (llvm::Argument& parameter : entry->args()) args.push_back(&parameter);
  for (size_t index = kParameterCount; index < types.size(); ++index) {
    args.push_back(builder.CreateLoad(
        types[index],
        builder.CreateConstGEP1_64(integer, args[kArguments], index - kParameterCount)));
  }
  builder.CreateCall(body, args);
  builder.CreateRetVoid();
}

}  // namespace weft::llvm_codegen
