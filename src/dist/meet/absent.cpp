// Stands in for the network in a build without Gloo. A process that is alone still works.
#include "dist/meet/mesh.h"

namespace tw::dist {
namespace {

[[noreturn]] void refuse() {
  fail(TW_ERROR_NO_DEVICE,
       "this build cannot work across processes; it needs Gloo, hiredis and TILEWRIGHT_DIST=ON");
}

}  // namespace

std::unique_ptr<Store> open_redis_store(const Server& /*server*/, Seconds /*timeout*/) {
  refuse();
}

std::shared_ptr<void> serve_store(const Server& /*server*/) {
  refuse();
}

void require_network(const Meeting& /*meeting*/) {
  refuse();
}

std::unique_ptr<Mesh> open_mesh(const Meeting& /*meeting*/, Store& /*store*/,
                                const std::string& /*name*/, int /*rank*/, int /*size*/) {
  refuse();
}

}  // namespace tw::dist
