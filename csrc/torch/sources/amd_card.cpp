#include "torch/sources/amd_card.h"

#include <atomic>

#include "torch/job.h"

namespace paddle_rng::ops {
namespace {

std::atomic<std::optional<CardSizes> (*)(c10::Device)> ask_for_card = nullptr;

}  // namespace

std::optional<CardSizes> amd_card(c10::Device device) {
  if (!takes_host_route(device) || !ask_for_card) return std::nullopt;
  thread_local std::pair<c10::Device, std::optional<CardSizes>> last = {c10::kCPU, std::nullopt};
  if (last.first != device || !device.has_index()) last = {device, ask_for_card.load()(device)};
  return last.second;
}

void ask_for_amd_cards(std::optional<CardSizes> (*ask)(c10::Device)) { ask_for_card = ask; }

}  // namespace paddle_rng::ops
