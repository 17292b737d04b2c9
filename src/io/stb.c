/* The one place where stb's single-file libraries are compiled. */
#define STBI_NO_STDIO
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
/* stb grows a PNG's data for as long as it unpacks, whatever size the picture claims to have. */
#define STBI_MALLOC(size) malloc(size)
#define STBI_REALLOC(block, size) ((size) > (1U << 29) ? NULL : realloc(block, size))
#define STBI_FREE(block) free(block)
#define STB_IMAGE_IMPLEMENTATION
#include <stb/stb_image.h>

#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb/stb_image_resize.h>

#define STBI_WRITE_NO_STDIO
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>
