#include "onnx/import.h"

#include <set>

#include "base/suggest.h"
#include "onnx/scope.h"

namespace weft::onnx_import {
namespace {

void check_options(const GraphData& model, const Options& options) {
  const std::vector<std::string> inputs = mapped(model.inputs, &InputData::name);
  std::set<std::string> symbols;
  for (const InputData& input : model.inputs) {
    for (const auto& extent : input.shape.value_or(decltype(input.shape)::value_type())) {
      if (const auto* name = std::get_if<std::string>(&extent)) symbols.insert(*name);
    }
  }
  const auto check = [](const auto& given, const auto& known, std::string_view what) {
    for (const auto& [name, value] : given) {
      if (contains(known, name)) continue;
      fail("the model has no {} '{}'{}; it has {}", what, name,
           did_you_mean(name, {known.begin(), known.end()}), known);
    }
  };
  for (const std::string& glob : options.caches) {
    if (std::ranges::none_of(inputs, [&](const std::string& name) { return matches(glob, name); }))
      fail("no input matches '{}'; the model has {}", glob, inputs);
  }
  check(options.shapes, inputs, "input");
  check(options.bound, concatenated(inputs, model.replaceable), "input");
  check(options.dims, symbols, "symbolic extent");
}

class GraphImporter {
 public:
  GraphImporter(const GraphData& model, const Options& options)
      : model_(model), options_(options), dims_(options.dims), scope_(import_, model) {}

  graph::Module run() {
    for (const InputData& input : model_.inputs) {
      in_context(fmt::format("input '{}'", input.name), [&] { pin_extents(input); });
    }
    for (const InputData& input : model_.inputs) {
      in_context(fmt::format("input '{}'", input.name), [&] { add_input(input); });
    }
    for (const auto& [name, array] : options_.bound) {
      if (contains(model_.replaceable, name)) bind_initializer(name, array);
    }
    const std::vector<Buffer> outputs = scope_.import_outputs();
    std::vector<graph::Result> results;
    for (const std::string& name : model_.outputs) {
      if (scope_.is_container(outputs[results.size()])) fail("output '{}' is not a tensor", name);
      if (scope_.holds_nibbles(outputs[results.size()]))
        fail("output '{}' has 4-bit integers, which only weights may have", name);
      results.push_back({outputs[results.size()], name});
    }
    return builder_.finish(results);
  }

 private:
  const std::vector<int64_t>* given_shape(const InputData& input) const {
    if (const auto bound = options_.bound.find(input.name); bound != options_.bound.end())
      return &bound->second.shape;
    const auto shape = options_.shapes.find(input.name);
    return shape != options_.shapes.end() ? &shape->second : nullptr;
  }

  /// A shape given for one input settles its symbols for the others.
  void pin_extents(const InputData& input) {
    const std::vector<int64_t>* given = given_shape(input);
    if (given == nullptr || !input.shape) return;
    if (given->size() != input.shape->size())
      fail("it has rank {}, and shape {} was given", input.shape->size(), *given);
    for (size_t axis = 0; axis < given->size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name != nullptr && !is_symbol(*name)) continue;
      const int64_t wanted = name != nullptr
                                 ? dims_.try_emplace(*name, (*given)[axis]).first->second
                                 : std::get<int64_t>((*input.shape)[axis]);
      if (wanted != (*given)[axis])
        fail("axis {} must be {}, and shape {} was given", axis, wanted, *given);
    }
  }

  /// Exporters use these for extents that are open but unrelated.
  static bool is_symbol(const std::string& name) {
    return !name.empty() && name != "?" && name != "None";
  }

  void add_input(const InputData& input) {
    const DType type = dtype_from_onnx(input.element_type);
    if (const auto bound = options_.bound.find(input.name); bound != options_.bound.end()) {
      if (bound->second.type != type) fail("it must be {}, and is {}", type, bound->second.type);
      return add_constant(input.name, bound->second);
    }
    Shape shape;
    if (const std::vector<int64_t>* given = given_shape(input)) {
      shape.assign(given->begin(), given->end());
    } else if (input.shape) {
      for (const auto& extent : *input.shape) {
        const auto* name = std::get_if<std::string>(&extent);
        if (name == nullptr) {
          shape.emplace_back(std::get<int64_t>(extent));
        } else if (dims_.contains(*name)) {
          shape.emplace_back(dims_[*name]);
        } else {
          shape.push_back(Expr::symbol(
              is_symbol(*name) ? *name : fmt::format("{}.{}", input.name, shape.size())));
        }
      }
    } else if (const auto sample = options_.available.find(input.name);
               sample != options_.available.end()) {
      shape.assign(sample->second.shape.begin(), sample->second.shape.end());
    } else {
      fail("its rank is not declared; give it with --shape");
    }
    const bool is_cache = std::ranges::any_of(
        options_.caches, [&](const std::string& glob) { return matches(glob, input.name); });
    scope_.define(input.name, is_cache ? builder_.cache(input.name, type, shape)
                                       : builder_.parameter(input.name, type, shape));
  }

  void add_constant(const std::string& name, const Array& array) {
    builder_.start_node(name, "");
    scope_.define(name, builder_.constant(array.type, array.shape, array.data));
  }

  void bind_initializer(const std::string& name, const Array& array) {
    const DType type = model_.initializers.at(name)().type;
    if (array.type != type) fail("input '{}' must be {}, and is {}", name, type, array.type);
    add_constant(name, array);
  }

  const GraphData& model_;
  const Options& options_;
  std::map<std::string, int64_t> dims_;
  Import import_;
  graph::Builder& builder_ = import_.builder;
  GraphScope scope_;
};

}  // namespace

Imported import_model(const std::filesystem::path& path, const Options& options) {
  Bytes::map_file(path);  // Its error names the path already.
  return in_context(path.string(), [&] {
    const GraphData model = read_model(path);
    check_support(model);
    check_options(model, options);
    for (Options attempt = options;;) {
      try {
        return Imported{GraphImporter(model, attempt).run(),
                        mapped(attempt.bound, [](const auto& entry) { return entry.first; })};
      } catch (const NeedsInputs& needs) {
        const auto is_available = [&](const std::string& name) {
          return options.available.contains(name) || model.initializers.contains(name);
        };
        if (!std::ranges::all_of(needs.inputs, is_available))
          fail("{}; give {} with --bind", needs.reason, fmt::join(needs.inputs, " and "));
        for (const std::string& name : needs.inputs) {
          attempt.bound[name] = options.available.contains(name) ? options.available.at(name)
                                                                 : model.initializers.at(name)();
        }
      }
    }
  });
}

}  // namespace weft::onnx_import
