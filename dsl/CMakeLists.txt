target_include_directories(tilewright PUBLIC include)
target_sources(tilewright PRIVATE
  arithmetic.cpp
  binder.cpp
  call.cpp
  control.cpp
  host_expression.cpp
  overlap.cpp
  print.cpp
  shaping.cpp
  tile.cpp
  tracer.cpp
  variant.cpp
  view.cpp
  view_traits.cpp)
