# A program with a model compiled into it. PREFIX is where the C archive is unpacked.
#
#   cmake -S examples/cmake -B build/classify -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build/classify
#   build/classify/classify
cmake_minimum_required(VERSION 3.20)
project(classify LANGUAGES CXX)

find_package(Tensorkiln REQUIRED)

add_executable(classify main.cpp)
target_compile_features(classify PRIVATE cxx_std_17)

# For this machine's CPU. With a toolchain file for a Raspberry Pi 4, add `TARGET rpi4`.
kiln_add_model(classify ../digits/digits.tflite)
