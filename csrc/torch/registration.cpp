#include "torch/registration.h"

namespace paddle_rng::ops {

std::string define_schema(torch::Library& library, const std::string& schema, Effect effect,
                          bool is_composite) {
  std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag};
  auto analysis = c10::AliasAnalysisKind::FROM_SCHEMA;
  if (effect == Effect::kOnHost) tags.push_back(at::Tag::cudagraph_unsafe);
  if (effect != Effect::kInSchema) {
    tags.push_back(at::Tag::nondeterministic_seeded);
    // So that functionalisation looks inside, and sees the writes to `state` and `out`.
    if (is_composite) tags.push_back(at::Tag::maybe_aliasing_or_mutating);
    // TorchScript ignores tags, and would merge two calls or fold one into a constant.
    analysis = c10::AliasAnalysisKind::CONSERVATIVE;
  }
  library.def(torch::schema(schema.c_str(), analysis), std::as_const(tags));
  return schema.substr(0, schema.find('('));
}

void define_composite(torch::Library& library, const std::string& schema,
                      const std::function<torch::CppFunction()>& make_kernel, Effect effect) {
  using enum c10::DispatchKey;
  const std::string name = define_schema(library, schema, effect, /*is_composite=*/true);
  for (const auto key : {CompositeImplicitAutograd, FuncTorchVmapMode, FuncTorchBatched}) {
    library.impl(name.c_str(), key, make_kernel());
  }
  const bool is_factory =
      schema.find("Device?") != schema.npos && schema.find("(Tensor x,") == schema.npos;
  if (is_factory) library.impl(name.c_str(), Tracer, make_kernel());
}

}  // namespace paddle_rng::ops
