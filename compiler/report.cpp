#include "compiler/report.h"

namespace tilewright::compiler {
namespace {

constexpr StringLiteral refusal_attribute = "tile.refusal";
constexpr StringLiteral launch_attribute = "tile.launch";

int64_t number(DictionaryAttr fields, StringRef name) { return fields.getAs<IntegerAttr>(name).getInt(); }

/// Each as the pair (argument, constant).
Attribute encode(Builder& builder, const std::vector<HostValue>& values) {
  SmallVector<int64_t> pairs;
  for (const HostValue& value : values) pairs.append({value.argument, value.constant});
  return builder.getDenseI64ArrayAttr(pairs);
}

std::vector<HostValue> host_values(DictionaryAttr fields, StringRef name) {
  const ArrayRef<int64_t> pairs = fields.getAs<DenseI64ArrayAttr>(name);
  std::vector<HostValue> values;
  for (std::size_t i = 0; i < pairs.size(); i += 2)
    values.push_back({static_cast<int>(pairs[i]), pairs[i + 1]});
  return values;
}

}  // namespace

InFlightDiagnostic refuse(Operation* op, Status status) {
  auto module = isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  module->setAttr(refusal_attribute, Builder(module).getI32IntegerAttr(static_cast<int>(status)));
  return emitError(op->getLoc());
}

Status failure_status(ModuleOp module) {
  const auto status = module->getAttrOfType<IntegerAttr>(refusal_attribute);
  return status ? static_cast<Status>(status.getInt()) : Status::internal;
}

void record_launch(ModuleOp module, const LaunchInfo& launch) {
  Builder builder(module);
  SmallVector<Attribute> maps;
  for (const TensorMap& map : launch.tensor_maps) {
    maps.push_back(builder.getDictionaryAttr({
        {"base", builder.getI64IntegerAttr(map.base_argument)},
        {"element_bytes", builder.getI64IntegerAttr(map.element_bytes)},
        {"extents", encode(builder, map.extents)},
        {"strides", encode(builder, map.strides)},
        {"box", builder.getDenseI32ArrayAttr(map.box)},
        {"swizzle_bytes", builder.getI64IntegerAttr(map.swizzle_bytes)},
        {"rows_before", builder.getI64IntegerAttr(map.rows_before)},
        {"tentative", builder.getBoolAttr(map.is_tentative)},
        {"trimmed", builder.getBoolAttr(map.is_trimmed)},
    }));
  }
  module->setAttr(launch_attribute, builder.getDictionaryAttr({
                                        {"symbol", builder.getStringAttr(launch.symbol)},
                                        {"arguments", builder.getI64IntegerAttr(launch.argument_count)},
                                        {"tensor_maps", builder.getArrayAttr(maps)},
                                        {"threads", builder.getI64IntegerAttr(launch.threads)},
                                        {"shared_bytes", builder.getI64IntegerAttr(launch.shared_bytes)},
                                        {"scratch_bytes", builder.getI64IntegerAttr(launch.scratch_bytes)},
                                        {"persistent", builder.getBoolAttr(launch.persistent)},
                                        {"cluster", builder.getI64IntegerAttr(launch.cluster)},
                                        {"dependent", builder.getBoolAttr(launch.dependent)},
                                    }));
}

LaunchInfo recorded_launch(ModuleOp module) {
  const auto fields = module->getAttrOfType<DictionaryAttr>(launch_attribute);
  if (!fields) return {};
  LaunchInfo launch{.symbol = fields.getAs<StringAttr>("symbol").str(),
                    .argument_count = static_cast<int>(number(fields, "arguments")),
                    .threads = static_cast<int>(number(fields, "threads")),
                    .shared_bytes = static_cast<int>(number(fields, "shared_bytes")),
                    .scratch_bytes = number(fields, "scratch_bytes"),
                    .persistent = fields.getAs<BoolAttr>("persistent").getValue(),
                    .cluster = static_cast<int>(number(fields, "cluster")),
                    .dependent = fields.getAs<BoolAttr>("dependent").getValue()};
  for (const auto map : fields.getAs<ArrayAttr>("tensor_maps").getAsRange<DictionaryAttr>()) {
    launch.tensor_maps.push_back({.base_argument = static_cast<int>(number(map, "base")),
                                  .element_bytes = static_cast<int>(number(map, "element_bytes")),
                                  .extents = host_values(map, "extents"),
                                  .strides = host_values(map, "strides"),
                                  .box = map.getAs<DenseI32ArrayAttr>("box").asArrayRef().vec(),
                                  .swizzle_bytes = static_cast<int>(number(map, "swizzle_bytes")),
                                  .is_trimmed = map.getAs<BoolAttr>("trimmed").getValue(),
                                  .rows_before = static_cast<int>(number(map, "rows_before")),
                                  .is_tentative = map.getAs<BoolAttr>("tentative").getValue()});
  }
  return launch;
}

std::string with_commas(int64_t number) { return llvm::formatv("{0:N}", number); }

}  // namespace tilewright::compiler
