/* A libvulkan.so.1 that stands in front of the real one, REAL_LOADER, and misbehaves as these variables ask:
 *
 *   FAKE_TYPES   a digit for each device to list, its VkPhysicalDeviceType; or 'x' for a GPU with Vulkan 1.0
 *   FAKE_RANGE   the largest storage buffer
 *   FAIL_CALL    the number of the call that fails, of those that can, counted from the instance's creation
 *   LOSE_DEVICE  if set, a wait reports a lost device
 *   NO_BARRIERS  if set, barriers are dropped
 */
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

/* NOLINTBEGIN(concurrency-mt-unsafe): the tests call from one thread. */
static PFN_vkGetInstanceProcAddr find_real;
static VkInstance instance;
static VkPhysicalDevice real_device;
static char fake_devices[8];
static long calls;

#define REAL(name) ((PFN_##name)find_real(instance, #name))

static const char* setting(const char* name, const char* otherwise) {
  const char* value = getenv(name);
  return value != NULL ? value : otherwise;
}

static int fails(void) { return ++calls == strtol(setting("FAIL_CALL", "0"), NULL, 10); }

static VkResult create_instance(const VkInstanceCreateInfo* wish, const VkAllocationCallbacks* heap, VkInstance* made) {
  calls = 0;
  instance = NULL;
  const VkResult result = REAL(vkCreateInstance)(wish, heap, made);
  instance = *made;
  return result;
}

static VkResult list_devices(VkInstance owner, uint32_t* count, VkPhysicalDevice* devices) {
  uint32_t one = 1;
  REAL(vkEnumeratePhysicalDevices)(owner, &one, &real_device);
  *count = (uint32_t)strlen(setting("FAKE_TYPES", "2"));
  for (uint32_t i = 0; i < *count; ++i) devices[i] = (VkPhysicalDevice)&fake_devices[i];
  return VK_SUCCESS;
}

static void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  REAL(vkGetPhysicalDeviceProperties)(real_device, properties);
  const long index = (char*)device - fake_devices;
  const char type = setting("FAKE_TYPES", "2")[index];
  properties->deviceType = type == 'x' ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU : (VkPhysicalDeviceType)(type - '0');
  if (type == 'x') properties->apiVersion = VK_API_VERSION_1_0;
  properties->limits.maxStorageBufferRange = (uint32_t)strtol(setting("FAKE_RANGE", "134217728"), NULL, 10);
  properties->deviceName[0] = (char)('A' + index);
  properties->deviceName[1] = '\0';
}

static void get_more_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  REAL(vkGetPhysicalDeviceProperties2)(real_device, properties);
  get_properties(device, &properties->properties);
}

static void get_families(VkPhysicalDevice device, uint32_t* count, VkQueueFamilyProperties* families) {
  (void)device;
  REAL(vkGetPhysicalDeviceQueueFamilyProperties)(real_device, count, families);
}

static void get_memories(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties* memories) {
  (void)device;
  REAL(vkGetPhysicalDeviceMemoryProperties)(real_device, memories);
}

static VkResult create_device(VkPhysicalDevice device, const VkDeviceCreateInfo* wish,
                              const VkAllocationCallbacks* heap, VkDevice* made) {
  (void)device;
  return fails() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : REAL(vkCreateDevice)(real_device, wish, heap, made);
}

static VkResult wait_for_fences(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all,
                                uint64_t timeout) {
  const VkResult result = REAL(vkWaitForFences)(device, count, fences, all, timeout);
  return getenv("LOSE_DEVICE") != NULL ? VK_ERROR_DEVICE_LOST : result;
}

static void drop_barrier(void) {}

/* All take at most six integers or pointers, which a 64-bit system passes alike. */
/* clang-format off */
#define FALLIBLE(X)                                                                                            \
  X(CreateFence) X(CreateCommandPool) X(CreateDescriptorSetLayout) X(CreatePipelineLayout) X(CreateBuffer)     \
  X(AllocateMemory) X(BindBufferMemory) X(MapMemory) X(AllocateCommandBuffers) X(BeginCommandBuffer)           \
  X(EndCommandBuffer) X(QueueSubmit) X(CreateShaderModule) X(CreateComputePipelines) X(CreateDescriptorPool)   \
  X(AllocateDescriptorSets)
/* clang-format on */

typedef VkResult any_function(void*, void*, void*, void*, void*, void*);
#define DEFINE(name)                                                                      \
  static VkResult fallible_##name(void* a, void* b, void* c, void* d, void* e, void* f) { \
    if (fails()) return VK_ERROR_OUT_OF_DEVICE_MEMORY;                                    \
    return ((any_function*)find_real(instance, "vk" #name))(a, b, c, d, e, f);            \
  }
FALLIBLE(DEFINE)

#define ENTRY(name) {"vk" #name, (PFN_vkVoidFunction)fallible_##name},
static const struct {
  const char* name;
  PFN_vkVoidFunction function;
} replaced[] = {{"vkCreateInstance", (PFN_vkVoidFunction)create_instance},
                {"vkEnumeratePhysicalDevices", (PFN_vkVoidFunction)list_devices},
                {"vkGetPhysicalDeviceProperties", (PFN_vkVoidFunction)get_properties},
                {"vkGetPhysicalDeviceProperties2", (PFN_vkVoidFunction)get_more_properties},
                {"vkGetPhysicalDeviceQueueFamilyProperties", (PFN_vkVoidFunction)get_families},
                {"vkGetPhysicalDeviceMemoryProperties", (PFN_vkVoidFunction)get_memories},
                {"vkCreateDevice", (PFN_vkVoidFunction)create_device},
                {"vkWaitForFences", (PFN_vkVoidFunction)wait_for_fences},
                FALLIBLE(ENTRY)};

/* NOLINTNEXTLINE(readability-identifier-naming): Vulkan's own name. */
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance owner, const char* name) {
  if (find_real == NULL)
    find_real = (PFN_vkGetInstanceProcAddr)dlsym(dlopen(setting("REAL_LOADER", ""), RTLD_NOW), "vkGetInstanceProcAddr");
  if (getenv("NO_BARRIERS") != NULL && strcmp(name, "vkCmdPipelineBarrier") == 0) return drop_barrier;
  for (size_t i = 0; i < sizeof replaced / sizeof *replaced; ++i) {
    if (strcmp(name, replaced[i].name) == 0) return replaced[i].function;
  }
  return find_real(owner, name);
}
/* NOLINTEND(concurrency-mt-unsafe) */
