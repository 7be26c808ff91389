#include "runtime/cpu/thread_pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <catch2/catch.hpp>
#include <future>
#include <latch>

namespace tilewright::detail::cpu {
namespace {

bool covers_once(ThreadPool& pool, std::int64_t count) {
  std::vector<int> visits(count);
  pool.for_each(count, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) ++visits[i];
  });
  return std::ranges::count(visits, 1) == count;
}

TEST_CASE("the pool covers every index once", "[thread_pool]") {
  ThreadPool pool(GENERATE(1, 2, 5));
  for (const int count : {0, 1, 2, 7, 1000, 100003}) CHECK(covers_once(pool, count));
}

TEST_CASE("all of the pool's threads work at once", "[thread_pool]") {
  ThreadPool pool(4);
  std::latch all_inside(4);
  std::atomic<int> finished = 0;
  pool.for_each(4, [&](std::int64_t, std::int64_t) {
    all_inside.arrive_and_wait();
    ++finished;
  });
  CHECK(finished == 4);
}

TEST_CASE("many threads share the pool", "[thread_pool]") {
  ThreadPool pool(3);
  std::array<std::future<bool>, 8> callers;
  for (auto& caller : callers) {
    caller = std::async(std::launch::async, [&] {
      bool right = true;
      for (int count = 0; count < 500; ++count) right &= covers_once(pool, count);
      return right;
    });
  }
  for (auto& caller : callers) CHECK(caller.get());
}

TEST_CASE("an exception in the pool reaches the caller", "[thread_pool]") {
  ThreadPool pool(3);
  CHECK_THROWS_WITH(
      pool.for_each(100, [](std::int64_t, std::int64_t) { throw std::runtime_error("no room"); }), "no room");
  CHECK(covers_once(pool, 100));
}

TEST_CASE("the child of a fork gets a pool of its own", "[thread_pool]") {
  const ThreadPool* parents = &ThreadPool::shared();
  const pid_t child = fork();
  if (child == 0) _exit(&ThreadPool::shared() != parents && covers_once(ThreadPool::shared(), 1000) ? 0 : 1);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

}  // namespace
}  // namespace tilewright::detail::cpu
