#include "dist/meet/meeting.h"

#include <cstdlib>

#include "core/error.h"
#include "core/text.h"

namespace tw::dist {
namespace {

constexpr int redis_port = 6379;

// Reads [[USER]:PASSWORD@]HOST[:PORT][/NAME]. Messages leave the password out.
Server read_server(std::string_view text, int default_port) {
  Server server = {.host = {}, .port = default_port, .user = {}, .password = {}, .name = {}};
  if (const size_t at = text.rfind('@'); at != std::string_view::npos) {
    const size_t colon = text.substr(0, at).find(':');
    const size_t start = colon == std::string_view::npos ? 0 : colon + 1;
    server.user = text.substr(0, start == 0 ? 0 : colon);
    server.password = text.substr(start, at - start);
    text.remove_prefix(at + 1);
  }
  if (const size_t slash = text.find('/'); slash != std::string_view::npos) {
    server.name = text.substr(slash + 1);
    text = text.substr(0, slash);
  }
  std::string_view host = text;
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos && text.back() != ']') {
    server.port = parse_integer(text.substr(colon + 1)).value_or(0);
    host = text.substr(0, colon);
  }
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  server.host = has_brackets ? host.substr(1, host.size() - 2) : host;
  if (server.host.empty() || server.port < 1 || server.port > 65535 ||
      (!has_brackets && host.find(':') != std::string_view::npos)) {
    fail(TW_ERROR_ARGUMENT,
         "url names the server {:?}; expected HOST:PORT or [IPV6]:PORT, with a port of 1 to 65535",
         text);
  }
  return server;
}

}  // namespace

Meeting::Meeting(const tw_meeting& meeting, int rank)
    : timeout_(read_seconds(meeting.timeout_seconds, "timeout")) {
  if (meeting.url != nullptr && meeting.store != nullptr) {
    fail(TW_ERROR_ARGUMENT, "both url and store are given; expected one");
  }
  if (meeting.url != nullptr) {
    read_url(meeting.url, rank);
  } else if (const tw_store* store = meeting.store) {
    if (store->append == nullptr || store->read == nullptr || store->erase == nullptr) {
      fail(TW_ERROR_ARGUMENT, "store has a null function; expected all three");
    }
    open_ = [callbacks = *store] { return open_callback_store(callbacks); };
  } else {
    open_ = [] { return std::make_unique<MemoryStore>(); };
  }
  const char* given = meeting.address;
  given = given == nullptr ? std::getenv("TILEWRIGHT_ADDRESS") : given;
  if (given != nullptr && *given != '\0') {
    address_ = given;
  }
}

void Meeting::read_url(std::string_view url, int rank) {
  const size_t end = url.find("://");
  const std::string scheme = lower_case(url.substr(0, end == std::string_view::npos ? 0 : end));
  const std::string rest(scheme.empty() ? "" : url.substr(end + 3));
  if (scheme == "file" && !rest.empty()) {
    open_ = [rest] { return open_file_store(rest); };
    return;
  }
  if (scheme != "redis" && scheme != "tcp") {
    fail(TW_ERROR_ARGUMENT,
         "url is {:?}; expected file://FOLDER, redis://HOST:PORT or tcp://HOST:PORT",
         url.substr(url.rfind('@') + 1));
  }
  const Server server = read_server(rest, scheme == "redis" ? redis_port : 0);
  if (scheme == "tcp" && !server.password.empty()) {
    fail(TW_ERROR_ARGUMENT, "url has a password, which a tcp:// store does not check");
  }
  open_ = [server, timeout = timeout_] { return open_redis_store(server, timeout); };
  if (server.host == "::1") {
    address_ = server.host;
  }
  try {
    server_ = scheme == "tcp" && rank <= 0 ? serve_store(server) : nullptr;
  } catch (const Error& error) {
    if (rank == 0 || error.status() != TW_ERROR_PEER) {
      throw;
    }
  }
}

Seconds read_seconds(double seconds, const char* name) {
  const bool is_fair = seconds >= 0.01 && seconds <= 1e6;
  if (!is_fair) {
    fail(TW_ERROR_ARGUMENT, "{} is {} s; expected 0.01 to 1,000,000", name, seconds);
  }
  return Seconds(seconds);
}

void require_place(const tw_meeting& meeting, int processes, const char* name) {
  if (processes < 1 || processes > max_processes) {
    fail(TW_ERROR_ARGUMENT, "{} is {}; expected 1 to {}", name, processes, max_processes);
  }
  if (processes > 1 && meeting.url == nullptr && meeting.store == nullptr) {
    fail(TW_ERROR_ARGUMENT, "{} is {}, and there is no url or store at which to meet", name,
         processes);
  }
}

}  // namespace tw::dist
