// Starts background threads that block all signals, so that the application's own threads still receive them.
#pragma once

#include <functional>
#include <thread>

namespace gpupeer::base {

/// `name` shows in debuggers, and has at most 15 characters.
[[nodiscard]] std::thread start_thread(const char* name, std::function<void()> body);

/// Whether `start_thread` started the calling thread.
[[nodiscard]] bool is_background_thread();

}  // namespace gpupeer::base
