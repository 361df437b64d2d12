/// The graph passes, in the order that they first run. Each rewrites in place, and one that takes a
/// function runs on each of Module::graph_functions().
#pragma once

#include "graph/ir.h"
#include "loop/ir.h"

namespace weft::graph {

struct Placement {
  std::string glob;
  VirtualDevice device;
};

/// Pins the nodes and inputs whose names match, and all other nodes to the default device. Of
/// several matches the last counts. Refuses a pattern that matches nothing.
void place_nodes(Module& module, const std::vector<Placement>& placements,
                 const VirtualDevice& default_device);

/// Replaces small values that depend on no input by constants, and loads of known elements by
/// those elements.
///
///   %b = map [] %two[] + 1.0    =>    %b = constant [3.0]
void fold_constants(Function& function);

/// Makes one value of those that are computed in the same way from the same operands.
void eliminate_common_subexpressions(Function& function);

/// Removes the bindings that no result depends on.
void eliminate_dead_code(Function& function);

using Report = std::function<void(const std::string&)>;

/// Gives every value a device, and inserts the copies between them. Pins spread along operands, and
/// through calls, branches and loops; `target` has the default for the rest. What a GPU cannot
/// compute goes to the host, and `report` is told why. docs/devices.md has the rules.
void plan_devices(Module& module, const Target& target, const Report& report);

/// Copies each operand that is on another device than its reader, once for each device, and removes
/// all other copies. Weights and the host's scalars need none.
void insert_copies(Module& module);

/// Puts each called function's body in the place of its call. Branches and loops keep theirs.
void inline_calls(Module& module);

/// Multiplies quantised tensors as the bytes that they are. Zero points and scales move to the
/// sums.
///
///   sum(f32(%a[m, k] - z) * s * (f32(%b[k, n]) * t))
///     =>    f32(sum(%a[m, k] * %b[k, n]) - z * sum(%b[k, n])) * (s * t)
void multiply_bytes(Function& function);

/// Has the model append to each cache in place, and takes the result that extends it out of the
/// signature. Positions become the outermost axis, so that a cache grows at its end.
///
///   %all = map [h, t] if(t < $n, %past[h, t], %new[h, t - $n])    =>    %all = append %past, %rows
void keep_caches(Module& module, const Target& target);

/// Splits a map or reduction that reads more tensors than its device can bind, such as a long
/// concatenation.
void limit_operands(Function& function, const Target& target);

/// Puts a map's formula in the place of its loads, where that repeats no work. A map that only
/// moves elements always goes, and so does one that decompresses a large weight. One that finishes
/// a reduction stays, to become its epilogue.
///
///   %t = map [i, j] %x[j, i]
///   %y = map [i, j] exp(%t[i, j])    =>    %y = map [i, j] exp(%x[j, i])
void inline_maps(Function& function, const Target& target);

/// Moves a constant scale on a contraction's result into its weights. This is what folds a
/// BatchNormalization into the convolution before it.
///
///   sum(%x[m, k] * %w[k, n]) * %s[n]    =>    sum(%x[m, k] * (%w[k, n] * %s[n]))
void fold_scales(Function& function);

/// Chooses the order of each value's axes in memory. A contraction gets its rows merged into one
/// axis and its columns last, which for a convolution is channels-last; every other value follows
/// the operand that it reads most of. Only the results are put back in their declared order.
void choose_layouts(Function& function);

/// Makes two reductions of a long one that has few results, so that threads and lanes can share it.
///
///   reduce [] over [k < 65536] %x[k]    =>    reduce [] over [p < 16] (reduce [p] over [k < 4096]
///   %x[p * 4096 + k])
void split_reductions(Function& function);

/// On a CPU with no matrix unit, computes 3 x 3 convolutions in tiles of 4 x 4 results, with 36
/// products for each instead of 144. Results that are not finite are summed again directly.
void use_winograd(Function& function, const Target& target, Precision precision);

/// Gives each contraction a register tile, and its operands the packing and format that go with it.
/// Transposes the weights that other kernels would read against the grain.
///
///   %w[k, n]    =>    %w.packed[n / 64, k, n % 64]
using PlanChoice = std::function<ContractionPlan(const Binding& contraction, const ContractionSize&,
                                                 const std::vector<ContractionPlan>& candidates)>;
void pack_operands(Function& function, const Target& target, Precision precision,
                   const PlanChoice& choose = {});

/// Moves all work on weights alone into @init, or into a @repack function if they are replaceable.
void hoist_weights(Module& module);

/// Groups formulas into functions that each become one kernel: a reduction with its epilogue, or a
/// chain of them over the same rows. A map that leaves every element in place becomes a view.
void fuse_kernels(Module& module, const Target& target);

/// One block for each formula of a fused function. Names are canonical, so kernels that do the
/// same work print the same.
loop::Kernel lower_to_loops(const Function& function);

}  // namespace weft::graph
