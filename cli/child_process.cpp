#include "child_process.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace tw::cli {
namespace {

// Not posix_spawn: SIGKILL cannot be passed on, so the child must ask to be killed with us.
pid_t start(std::vector<std::string>& command, const sigset_t& blocked) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot run " + command[0]);
  }
  if (child > 0) {
    return child;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) {
    sigprocmask(SIG_SETMASK, &blocked, nullptr);
    execvp(arguments[0], arguments.data());
    std::perror(("tilewright: cannot run " + command[0]).c_str());
  }
  _exit(EXIT_FAILURE);
}

}  // namespace

int run_program(std::vector<std::string> command) {
  sigset_t awaited;
  sigset_t original;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    sigaddset(&awaited, signal);
  }
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &original);
  const pid_t child = start(command, original);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t info;
    // What a terminal sends reaches the program by itself.
    if (sigwaitinfo(&awaited, &info) > 0 && info.si_signo != SIGCHLD && info.si_code != SI_KERNEL) {
      kill(child, info.si_signo);
    }
  }
  return status;
}

void end_like(int status) {
  if (WIFSIGNALED(status)) {
    const rlimit no_core_dump = {};
    setrlimit(RLIMIT_CORE, &no_core_dump);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    std::signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    std::raise(WTERMSIG(status));
  }
  std::exit(WEXITSTATUS(status));
}

}  // namespace tw::cli
