#include "base/threads.hpp"

#include <pthread.h>

#include <csignal>
#include <utility>

#include "base/owner.hpp"

namespace gpupeer::base {
namespace {

struct RestoreMask {
  void operator()(const sigset_t* mask) const noexcept { ::pthread_sigmask(SIG_SETMASK, mask, nullptr); }
};

thread_local bool is_background = false;

}  // namespace

bool is_background_thread() { return is_background; }

std::thread start_thread(const char* name, std::function<void()> body) {
  sigset_t blocked;
  sigset_t before;
  ::sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS}) ::sigdelset(&blocked, fault);
  ::pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const Owner<const sigset_t*, RestoreMask> restore(&before);
  return std::thread([name, body = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), name);
    is_background = true;
    body();
  });
}

}  // namespace gpupeer::base
