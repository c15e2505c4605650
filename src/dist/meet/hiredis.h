// The part of hiredis that we use, loaded on first use.
#pragma once

#include <hiredis/hiredis.h>

#include <memory>

#include "gpu/shared_library.h"

#define TW_TEXT_OF(token) #token
#define TW_HIREDIS_NAME(version) "libhiredis.so." TW_TEXT_OF(version)

namespace tw::dist {

struct Hiredis {
  gpu::SharedLibrary library{{TW_HIREDIS_NAME(HIREDIS_SONAME)},
                             TW_ERROR_NO_DEVICE,
                             "redis:// and tcp:// stores need hiredis"};

  decltype(&redisConnectWithTimeout) connect = library["redisConnectWithTimeout"];
  decltype(&redisSetTimeout) set_timeout = library["redisSetTimeout"];
  decltype(&redisCommandArgv) command = library["redisCommandArgv"];
  decltype(&redisFree) disconnect = library["redisFree"];
  decltype(&freeReplyObject) free_reply = library["freeReplyObject"];

  decltype(&redisReaderCreate) create_reader = library["redisReaderCreate"];
  decltype(&redisReaderFeed) feed = library["redisReaderFeed"];
  decltype(&redisReaderGetReply) next = library["redisReaderGetReply"];
  decltype(&redisReaderFree) free_reader = library["redisReaderFree"];
};

inline const Hiredis& hiredis() {
  static const Hiredis loaded;
  return loaded;
}

using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

// The strings in an array; none for any other reply.
inline std::vector<std::string> strings_of(const redisReply& reply) {
  std::vector<std::string> strings;
  for (size_t index = 0; reply.type == REDIS_REPLY_ARRAY && index < reply.elements; ++index) {
    if (const redisReply& one = *reply.element[index]; one.type == REDIS_REPLY_STRING) {
      strings.emplace_back(one.str, one.len);
    }
  }
  return strings;
}

}  // namespace tw::dist
