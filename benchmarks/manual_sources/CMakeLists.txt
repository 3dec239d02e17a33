cmake_minimum_required(VERSION 3.16)
project(x CXX)
add_executable(x x.cpp)
