#include "offload/vulkan/spirv.h"

#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include "support/error.h"

namespace kiln::vulkan {

std::vector<uint32_t> compile_to_spirv(const std::string& source) {
  static const bool kIsReady = glslang::InitializeProcess();
  if (!kIsReady) internal_error("glslang does not start");
  constexpr int kDialect = 100;
  constexpr int kVersion = 450;
  constexpr auto kRules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);

  glslang::TShader shader(EShLangCompute);
  const char* text = source.c_str();
  shader.setStrings(&text, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, kDialect);
  shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_1);
  shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_3);
  if (!shader.parse(GetDefaultResources(), kVersion, false, kRules))
    internal_error(fmt::format("a shader does not compile: {}", shader.getInfoLog()).c_str());
  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(kRules)) internal_error(fmt::format("a shader does not link: {}", program.getInfoLog()).c_str());

  // Drivers optimise for their own devices.
  std::vector<uint32_t> words;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), words);
  return words;
}

}  // namespace kiln::vulkan
