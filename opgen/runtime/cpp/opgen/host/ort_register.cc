// The entry point that ONNX Runtime calls: one lite custom op for each op and each combination of its inputs' dtypes.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_lite_custom_op.h>

#include <algorithm>
#include <map>

#include "opgen/host/cuda.h"
#include "opgen/host/errors.h"
#include "opgen/host/isa.h"
#include "opgen/host/ort.h"
#include "opgen/host/platform.h"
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
  bool is_cuda;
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

// ONNX Runtime names neither the op nor the node when a kernel cannot be made.
std::string node_label(const Definition& op, const OrtKernelInfo* info) {
  std::string name(256, '\0');
  size_t length = name.size();
  const bool is_named = succeeded(api->KernelInfo_GetNodeName(info, name.data(), &length)) && name[0];
  return is_named ? joined(op.name, " (node '", name.c_str(), "')") : op.name;
}

OrtStatus* create_kernel(const OrtCustomOp* self, const OrtApi* runtime, const OrtKernelInfo* info, void** kernel) {
  const Entry& found = entry(self);
  try {
    std::unique_ptr<LiteOp::Kernel> made(static_cast<LiteOp::Kernel*>(self->CreateKernel(self, runtime, info)));
    made->custom_op_->kernel.bind(*found.op, found.signature, info, found.is_cuda);
    *kernel = made.release();
    return nullptr;
  } catch (...) {
    return api->CreateStatus(ORT_INVALID_ARGUMENT, current_error(node_label(*found.op, info).c_str()).c_str());
  }
}

// The runtime ignores the status. Where it cannot catch either, the fault waits until the kernel is made.
OrtStatus* infer(const OrtCustomOp* self, OrtShapeInferContext* context) {
  try {
    infer_shapes(*entry(self).op, context);
  } catch (...) {
    if constexpr (kRuntimeCatchesOurExceptions) throw;
  }
  return nullptr;
}

void add_op(Domains& domains, const Entry& added, const char* name, bool is_exact, const OrtApiBase* base) {
  const Definition& op = *added.op;
  const int signature = added.signature;
  const char* const provider = added.is_cuda ? OPGEN_CUDA_PROVIDER : "CPUExecutionProvider";
  Ort::Custom::OrtLiteCustomOp* const lite = Ort::Custom::CreateLiteCustomOp<LiteKernel>(name, provider, op.version);
  domains.entries[lite] = added;
  lite->version = kApiVersion;
  const auto dtype_at = [&](int place) {
    return static_cast<ONNXTensorElementDataType>(nth(nth(op.signatures, signature), place));
  };
  for (int index = 0; index < count(op.inputs); ++index) lite->input_types_.push_back(dtype_at(index));
  for (int index = 0; index < count(op.outputs); ++index) {
    // With a type here, the first kernel's would silently be that of every node.
    const bool is_open = !is_exact && is_chosen_output(op, index);
    lite->output_types_.push_back(is_open ? ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED
                                          : dtype_at(count(op.inputs) + index));
  }
  // The header calls every tensor optional, so a node that lacks one would load and then crash.
  lite->GetInputCharacteristic = [](const OrtCustomOp* self, size_t index) {
    return characteristic(nth(entry(self).op->inputs, index));
  };
  lite->GetOutputCharacteristic = [](const OrtCustomOp* self, size_t index) {
    const Definition& own = *entry(self).op;
    const auto found = characteristic(nth(own.outputs, index));
    // The runtime wants an input to copy a required output's type from. `bind` checks that the node has it.
    const bool is_open = found == INPUT_OUTPUT_REQUIRED && is_chosen_output(own, static_cast<int>(index));
    return is_open ? INPUT_OUTPUT_OPTIONAL : found;
  };
  lite->GetVariadicInputMinArity = lite->GetVariadicOutputMinArity = [](const OrtCustomOp*) { return 1; };
  lite->GetVariadicInputHomogeneity = lite->GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 1; };
  lite->CreateKernelV2 = create_kernel;
  if (can_infer(op, base)) lite->InferOutputShapeFn = infer;
  domains.by_name.try_emplace(op.domain, op.domain).first->second.Add(lite);
}

// The runtime tells kernels apart by their inputs alone.
bool repeats_inputs(const Definition& op, int signature) {
  const DType* const own = nth(op.signatures, signature).begin();
  return std::any_of(op.signatures.begin(), op.signatures.begin() + signature, [&](const List<DType>& earlier) {
    return std::equal(own, own + count(op.inputs), earlier.begin());
  });
}

// In older runtimes, an output that is left open takes every dtype but these two.
bool needs_exact_kernel(const Definition& op, int signature, const OrtApiBase* base) {
  for (int index = 0; index < count(op.outputs) && !is_at_least(base, 24); ++index) {
    const DType dtype = nth(nth(op.signatures, signature), count(op.inputs) + index);
    if ((dtype == DType::int4 || dtype == DType::uint4) && is_chosen_output(op, index)) return true;
  }
  return false;
}

void add_kernels(Domains& domains, const Definition& op, bool is_cuda, const OrtApiBase* base) {
  for (int signature = 0; signature < count(op.signatures); ++signature) {
    for (const char* name : {op.name, op.alias}) {
      if (!name) continue;
      if (!repeats_inputs(op, signature)) add_op(domains, {&op, signature, is_cuda}, name, false, base);
      if (needs_exact_kernel(op, signature, base)) add_op(domains, {&op, signature, is_cuda}, name, true, base);
    }
  }
}

// ONNX Runtime borrows the domains and their ops for as long as any session lives, which may be past static
// destruction. So they are made once and never freed, and the library stays loaded.
const Domains& domains(const OrtApiBase* base) {
  static const Domains* const made = [&] {
    auto* const all = new Domains;
    for (const Definition* op : registry.ops) {
      if (op->kernels[static_cast<int>(active_isa())]) add_kernels(*all, *op, false, base);
      if (cuda_kernels_of(op->name)) add_kernels(*all, *op, true, base);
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

OPGEN_EXPORT OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  using namespace opgen;
  static const OrtApi* const api = [&] {
    stay_loaded();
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
