// The entry point that ONNX Runtime calls: one lite custom op for each op and type combination.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_lite_custom_op.h>

#include <algorithm>
#include <map>

#include "opgen/host/errors.h"
#include "opgen/host/isa.h"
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

const Domains& domains(const OrtApiBase* base = nullptr);

const Entry& entry(const OrtCustomOp* op) { return domains().entries.at(op); }

OrtCustomOpInputOutputCharacteristic characteristic(const TensorType& type) {
  if (type.presence == Presence::variadic) return INPUT_OUTPUT_VARIADIC;
  return type.presence == Presence::optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

// Before 1.24, an op with a shape function crashes the runtime on an input named "".
bool can_infer(const Definition& op, const OrtApiBase* base) {
  const auto is_optional = [](const TensorType& type) { return type.presence == Presence::optional; };
  return is_at_least(base, 24) || std::none_of(op.inputs.begin(), op.inputs.end(), is_optional);
}

void add_op(Domains& domains, const Definition& op, const char* name, int signature, const OrtApiBase* base) {
  Ort::Custom::OrtLiteCustomOp* const lite =
      Ort::Custom::CreateLiteCustomOp<LiteKernel>(name, "CPUExecutionProvider", op.version);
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
  if (can_infer(op, base)) {
    lite->InferOutputShapeFn = [](const OrtCustomOp* self, OrtShapeInferContext* context) -> OrtStatusPtr {
      infer_shapes(*entry(self).op, context);
      return nullptr;
    };
  }
  domains.by_name.try_emplace(op.domain, op.domain).first->second.Add(lite);
}

// ONNX Runtime borrows the domains and their ops for as long as any session lives, which may be past static
// destruction. So they are made once and never freed, and the library is linked to stay loaded.
const Domains& domains(const OrtApiBase* base) {
  static const Domains* const made = [&] {
    auto* const all = new Domains;
    for (const Definition* op : registry.ops) {
      for (int signature = 0; signature < count(op->signatures); ++signature) {
        add_op(*all, *op, op->name, signature, base);
        if (op->alias) add_op(*all, *op, op->alias, signature, base);
      }
    }
    return all;
  }();
  return *made;
}

// Tells `session`, in the generated package, what a model needs on these options.
void mark(Ort::UnownedSessionOptions options, const std::string& key) {
  constexpr size_t kLongestKey = 128;
  const std::string cut = key.substr(0, kLongestKey);
  if (!options.HasConfigEntry(cut.c_str())) options.AddConfigEntry(cut.c_str(), "1");
}

// A domain can be added to options once. An entry in the options says which library added it.
void register_domains(OrtSessionOptions* raw_options, const OrtApiBase* base) {
  active_isa();
  Ort::UnownedSessionOptions options(raw_options);
  const std::string self = joined(registry.name, " at ", static_cast<const void*>(&registry));
  const auto key = [](const std::string& domain) { return joined("opgen.domain.", std::hash<std::string>()(domain)); };
  for (const auto& [name, domain] : domains(base).by_name) {
    const std::string owner = options.GetConfigEntryOrDefault(key(name).c_str(), "");
    if (owner == self) return;
    if (!owner.empty()) {
      fail("these session options already have the domain '", name, "', from another library (", owner,
           "). Build the ops of one domain into one library, or use fresh options");
    }
  }
  for (const auto& [name, domain] : domains().by_name) {
    if (options.HasConfigEntry(("opgen.skip." + name).c_str())) continue;
    options.Add(domain);
    options.AddConfigEntry(key(name).c_str(), self.c_str());
    mark(options, "opgen.has." + name);
  }
  for (const Definition* op : registry.ops) {
    if (!op->alias) continue;
    mark(options, "opgen.aliases");
    mark(options, joined("opgen.alias.", op->name, ".", op->domain));
  }
}

}  // namespace
}  // namespace opgen::ort

extern "C" __attribute__((visibility("default"))) OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options,
                                                                                            const OrtApiBase* base) {
  using namespace opgen;
  static const OrtApi* const api = [&] {
    ort::api = base->GetApi(ort::kApiVersion);
    ort::newer_api.find(base);
    Ort::InitApi(ort::api);
    return ort::api;
  }();
  try {
    if (!api || !ort::is_at_least(base, 19)) {
      fail("needs ONNX Runtime 1.19 or later, but this is ", base->GetVersionString());
    }
    ort::register_domains(options, base);
    return nullptr;
  } catch (...) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, current_error(registry.name).c_str());
  }
}
