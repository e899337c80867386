// Plain calls into hipRAND, rocRAND and rocThrust, arranged as Paddle's HIP kernels arrange them.
// Their device code runs on the host. It shares no code with the library. rocrand_oracle.py
// compiles and loads this file.
#define QUALIFIERS inline
#include <hiprand/hiprand_kernel.h>

#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CPP
#include <thrust/random/detail/erfcinv.h>
// rocThrust's own erfcinv must come first.
#include <thrust/random.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

struct Call {
  double* values;  // They hold the input on entry. float64 holds every narrower result exactly.
  int64_t count;
  uint64_t seed, offset;
  int64_t threads;
  int64_t is_double;
  float scalars[4];
};

namespace {

using State = hiprandStatePhilox4_32_10_t;

State state_of(const Call& call, uint64_t thread) {
  State state;
  hiprand_init(call.seed, thread, call.offset, &state);
  return state;
}

template <class T>
std::array<T, 4> four(const HIP_vector_type<T, 4>& v) {
  return {v.x, v.y, v.z, v.w};
}
std::array<double, 2> two(const double2& v) { return {v.x, v.y}; }

auto raw_words(State* state) { return four(hiprand4(state)); }
auto uniforms32(State* state) { return four(hiprand_uniform4(state)); }
auto uniforms64(State* state) { return two(hiprand_uniform2_double(state)); }
auto normals32(State* state) { return four(hiprand_normal4(state)); }
auto normals64(State* state) { return two(hiprand_normal2_double(state)); }

// Each draw of a thread serves elements that lie `threads` apart.
template <class Draw, class Transform>
void in_columns(const Call& call, Draw draw, Transform transform) {
  for (int64_t thread = 0; thread < call.threads; ++thread) {
    State state = state_of(call, thread);
    for (int64_t i = thread; i < call.count;) {
      for (const auto drawn : draw(&state)) {
        if (i < call.count) call.values[i] = transform(drawn);
        i += call.threads;
      }
    }
  }
}

template <class Transform>
void of_uniforms(const Call& call, Transform transform) {
  call.is_double ? in_columns(call, uniforms64, transform)
                 : in_columns(call, uniforms32, transform);
}

// The offset is the number of outputs that the first element skips.
template <class Transform>
void of_minstd(const Call& call, Transform transform) {
  for (int64_t i = 0; i < call.count; ++i) {
    thrust::minstd_rand engine{uint32_t(call.seed)};
    engine.discard(uint32_t(call.offset + i));
    call.values[i] = call.is_double ? transform(engine, 0.) : transform(engine, 0.f);
  }
}

// What normal_distribution is under a HIP compiler. A host compiler would get another method.
template <class T>
struct DeviceNormal : thrust::random::detail::normal_distribution_nvcc<T> {
  using thrust::random::detail::normal_distribution_nvcc<T>::sample;
};

}  // namespace

extern "C" {

void words(const Call& call) {
  in_columns(call, raw_words, [](uint32_t word) { return word; });
}

// The successive words of thread number `threads`.
void words_of_thread(const Call& call) {
  State state = state_of(call, call.threads);
  std::generate_n(call.values, call.count, [&] { return hiprand(&state); });
}

void uniform(const Call& call) {
  of_uniforms(call, [&]<class T>(T u) {
    const T low = call.scalars[0], high = call.scalars[1];
    return u == 1 ? low : std::fma(u, high - low, low);
  });
}

void exponential(const Call& call) {
  of_uniforms(call, [&]<class T>(T u) {
    constexpr T kTiny = std::numeric_limits<T>::epsilon() / 2;
    return -1 / T(call.scalars[0]) * (u < 1 - kTiny ? std::log(float(u)) : -kTiny);
  });
}

void gaussian(const Call& call) {
  const auto scaled = [&]<class T>(T z) {
    return std::fma(z, T(call.scalars[1]), T(call.scalars[0]));
  };
  call.is_double ? in_columns(call, normals64, scaled) : in_columns(call, normals32, scaled);
}

void poisson(const Call& call) {
  for (int64_t i = 0; i < call.count; ++i) {
    State state = state_of(call, i);
    call.values[i] = hiprand_poisson(&state, call.values[i]);
  }
}

// Each draw of a thread serves four neighbours.
void grouped_uniforms(const Call& call) {
  for (int64_t thread = 0; thread < call.threads; ++thread) {
    State state = state_of(call, thread);
    for (int64_t first = 4 * thread; first < call.count; first += 4 * call.threads) {
      const int64_t count = std::min<int64_t>(4, call.count - first);
      std::copy_n(uniforms32(&state).begin(), count, call.values + first);
    }
  }
}

void seeded_uniform(const Call& call) {
  of_minstd(call, [&]<class T>(auto& engine, T) {
    return thrust::uniform_real_distribution<T>(call.scalars[0], call.scalars[1])(engine);
  });
}

void seeded_gaussian(const Call& call) {
  of_minstd(call, [&]<class T>(auto& engine, T) {
    return DeviceNormal<T>().sample(engine, call.scalars[0], call.scalars[1]);
  });
}

// The host has no erfinvf, so rocThrust's erfcinv stands in for the card's.
void truncated_normal(const Call& call) {
  of_minstd(call, [&]<class T>(auto& engine, T) {
    const T mean = call.scalars[0], std = call.scalars[1], a = call.scalars[2], b = call.scalars[3];
    const auto cdf = [&](T x) -> T { return (1. + erff((x - mean) / std / sqrtf(2))) / 2; };
    const T u = thrust::uniform_real_distribution<T>(std::numeric_limits<T>::min(), 1)(engine);
    const float centred = 2 * (cdf(a) + (cdf(b) - cdf(a)) * u) - 1;
    return std::clamp(T(std::sqrt(2.) * float(erfcinv(1. - centred)) * std + mean), a, b);
  });
}

}  // extern "C"
