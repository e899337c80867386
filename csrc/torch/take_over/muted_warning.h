#pragma once

#include <c10/util/Exception.h>

namespace paddle_rng::ops::routes {

// While it lives, it drops this thread's warnings that hold the text.
class MutedWarning : c10::WarningHandler {
 public:
  explicit MutedWarning(const char* text) : text_(text) {}

 private:
  void process(const c10::Warning& warning) override {
    if (warning.msg().find(text_) == std::string::npos) outer_->process(warning);
  }

  const char* text_;
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

}  // namespace paddle_rng::ops::routes
