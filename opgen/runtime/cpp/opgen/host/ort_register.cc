// The entry point that ONNX Runtime calls: one lite custom op for each op and type combination.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_lite_custom_op.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>

#include "opgen/host/ort.h"
#include "opgen/message.h"

namespace opgen::ort {
namespace {

// Takes only the context: the lite header's typed arguments crash on an input named "".
struct LiteKernel {
  LiteKernel(const OrtApi*, const OrtKernelInfo*) {}
  Ort::Status Compute(OrtKernelContext* context) { return Ort::Status(kernel.run(context)); }

  NodeKernel kernel;
};

using LiteOp = Ort::Custom::OrtLiteCustomStruct<LiteKernel>;

struct Entry {
  const Definition* op;
  int signature;
  decltype(OrtCustomOp::CreateKernel) create_lite_kernel;
};

struct Domains {
  std::map<std::string, Ort::CustomOpDomain> by_name;
  std::map<const OrtCustomOp*, Entry> entries;
};

const Domains& domains(const char* runtime_version = nullptr);

const Entry& entry(const OrtCustomOp* op) { return domains().entries.at(op); }

OrtCustomOpInputOutputCharacteristic characteristic(const TensorType& type) {
  if (type.presence == Presence::variadic) return INPUT_OUTPUT_VARIADIC;
  return type.presence == Presence::optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

bool is_at_least(const char* runtime_version, int least_minor) {
  int major = 0, minor = 0;
  std::sscanf(runtime_version, "%d.%d", &major, &minor);
  return major > 1 || minor >= least_minor;
}

// The headers are older than this function, but the table only ever grows at its end, so its place there is fixed.
ShapeGetter find_shape_getter(const OrtApiBase* base) {
  constexpr int kSureSince = 25, kPlace = 414;
  const OrtApi* const newer = is_at_least(base->GetVersionString(), kSureSince) ? base->GetApi(kSureSince) : nullptr;
  ShapeGetter getter = nullptr;
  if (newer) std::memcpy(&getter, reinterpret_cast<const char*>(newer) + kPlace * sizeof getter, sizeof getter);
  return getter;
}

// Before 1.24, an op with a shape function crashes the runtime on an input named "".
bool can_infer(const Definition& op, const char* runtime_version) {
  const auto is_optional = [](const TensorType& type) { return type.presence == Presence::optional; };
  return is_at_least(runtime_version, 24) || std::none_of(op.inputs.begin(), op.inputs.end(), is_optional);
}

void add_op(Domains& domains, const Definition& op, int signature, const char* runtime_version) {
  Ort::Custom::OrtLiteCustomOp* const lite =
      Ort::Custom::CreateLiteCustomOp<LiteKernel>(op.name, "CPUExecutionProvider", op.version);
  domains.entries[lite] = {&op, signature, lite->CreateKernel};
  lite->version = kApiVersion;
  for (const DType dtype : nth(op.signatures, signature)) {
    auto& types = lite->input_types_.size() < op.inputs.size() ? lite->input_types_ : lite->output_types_;
    types.push_back(static_cast<ONNXTensorElementDataType>(dtype));
  }
  // The header calls every tensor optional, so a node that lacks one would load and then crash.
  lite->GetInputCharacteristic = [](const OrtCustomOp* self, size_t index) {
    return characteristic(nth(entry(self).op->inputs, index));
  };
  lite->GetOutputCharacteristic = [](const OrtCustomOp* self, size_t index) {
    return characteristic(nth(entry(self).op->outputs, index));
  };
  lite->GetVariadicInputMinArity = [](const OrtCustomOp*) { return 1; };
  lite->GetVariadicInputHomogeneity = [](const OrtCustomOp*) { return 1; };
  lite->CreateKernel = [](const OrtCustomOp* self, const OrtApi* runtime, const OrtKernelInfo* info) -> void* {
    const Entry& found = entry(self);
    std::unique_ptr<LiteOp::Kernel> made(static_cast<LiteOp::Kernel*>(found.create_lite_kernel(self, runtime, info)));
    made->custom_op_->kernel.bind(*found.op, found.signature, info);
    return made.release();
  };
  if (can_infer(op, runtime_version)) {
    lite->InferOutputShapeFn = [](const OrtCustomOp* self, OrtShapeInferContext* context) -> OrtStatusPtr {
      infer_shapes(*entry(self).op, context);
      return nullptr;
    };
  }
  domains.by_name.try_emplace(op.domain, op.domain).first->second.Add(lite);
}

// ONNX Runtime borrows the domains and their ops for as long as any session lives, which may be past static
// destruction. So they are made once and never freed, and the library is linked to stay loaded.
const Domains& domains(const char* runtime_version) {
  static const Domains* const made = [&] {
    auto* const all = new Domains;
    for (const Definition* op : registry.ops) {
      for (int signature = 0; signature < count(op->signatures); ++signature)
        add_op(*all, *op, signature, runtime_version);
    }
    return all;
  }();
  return *made;
}

// A domain can be added to options once. A mark in the options says which library added it.
void register_domains(OrtSessionOptions* raw_options, const char* runtime_version) {
  active_isa();
  Ort::UnownedSessionOptions options(raw_options);
  const std::string mark = joined(registry.name, " at ", static_cast<const void*>(&registry));
  const auto key = [](const std::string& domain) { return joined("opgen.domain.", std::hash<std::string>()(domain)); };
  for (const auto& [name, domain] : domains(runtime_version).by_name) {
    const std::string owner = options.GetConfigEntryOrDefault(key(name).c_str(), "");
    if (owner == mark) return;
    if (!owner.empty()) {
      fail("these session options already have the domain '", name, "', from another library (", owner,
           "). Build the ops of one domain into one library, or use fresh options");
    }
  }
  for (const auto& [name, domain] : domains().by_name) {
    options.Add(domain);
    options.AddConfigEntry(key(name).c_str(), mark.c_str());
  }
}

}  // namespace
}  // namespace opgen::ort

extern "C" __attribute__((visibility("default"))) OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options,
                                                                                            const OrtApiBase* base) {
  using namespace opgen;
  static const OrtApi* const api = [&] {
    ort::api = base->GetApi(ort::kApiVersion);
    ort::borrow_shape = ort::find_shape_getter(base);
    Ort::InitApi(ort::api);
    return ort::api;
  }();
  try {
    if (!api) fail("needs ONNX Runtime 1.19 or later, but this is ", base->GetVersionString());
    ort::register_domains(options, base->GetVersionString());
    return nullptr;
  } catch (...) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, current_error(registry.name).c_str());
  }
}
