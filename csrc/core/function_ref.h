#pragma once

namespace paddle_rng {

// A callable that is borrowed for the length of a call. Unlike std::function, it never allocates.
template <class Signature>
class FunctionRef;

template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* callable, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(callable))(arguments...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace paddle_rng
