set(loops diloco/codec.cpp diloco/exchange.cpp diloco/low_rank.cpp diloco/parameters.cpp
  diloco/shared_state.cpp diloco/worker.cpp group/reduce.cpp)
set(control diloco/api.cpp diloco/board.cpp diloco/membership.cpp diloco/state_file.cpp
  diloco/turn.cpp group/api.cpp group/group.cpp group/host.cpp group/roll_call.cpp
  meet/file_store.cpp meet/meeting.cpp meet/store.cpp staging.cpp
  tiers/api.cpp tiers/storage.cpp tiers/tiers.cpp)

set(has_nccl 0)
if(NOT TILEWRIGHT_DIST)
  list(APPEND control meet/absent.cpp)
else()
  list(APPEND control meet/gloo_mesh.cpp meet/redis_store.cpp meet/sockets.cpp meet/store_server.cpp)
  if(TILEWRIGHT_GPU)
    set(has_nccl 1)
    list(APPEND control group/nccl.cpp)
  else()
    list(APPEND control ../gpu/shared_library.cpp)
  endif()
endif()

tw_add_part(tw_dist SOURCES ${loops} ${control} LIBRARIES ${CMAKE_DL_LIBS})
target_link_libraries(tw_dist PRIVATE tw_xxhash $<TARGET_NAME_IF_EXISTS:tw_network_headers>)
target_compile_definitions(tw_dist PRIVATE TW_HAS_NCCL=${has_nccl})

# Workers on different processors must get the same bits, so these neither fuse multiplies nor are
# inlined into files that do. The other two flags let loops become vector code.
set_source_files_properties(${loops} PROPERTIES COMPILE_OPTIONS
  "$<${TW_GNU_FLAGS}:-ffp-contract=off;-fno-lto;-fno-trapping-math;-fno-math-errno>")
set_source_files_properties(${control} PROPERTIES COMPILE_OPTIONS $<${TW_GNU_FLAGS}:-O1>)
