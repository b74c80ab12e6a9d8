// `vramtap status`: each card now.
#pragma once

#include <string>
#include <vector>

#include "trace.pb.h"

namespace vramtap::render {

struct CardStatus {
  pb::Device device;
  pb::Card card;
};

std::string status_text(const std::vector<CardStatus>& cards);
std::string status_json(const std::vector<CardStatus>& cards);

}  // namespace vramtap::render
