#include "serve/reply.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "support/error.h"
#include "support/json.h"

namespace kiln::serve {
namespace {

constexpr size_t kLongestMessage = 900;
/// For all messages below the level of errors together. A job has one error at most.
constexpr size_t kRoomForNotes = 1200;
constexpr std::array<std::string_view, 3> kStatusNames = {"RUNNING", "SUCCESS", "FAILED"};

std::string timestamp() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm utc{};
  gmtime_r(&now.tv_sec, &utc);
  return fmt::format("{}-{:02}-{:02} {:02}:{:02}:{:02}.{:06}+00:00", utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday,
                     utc.tm_hour, utc.tm_min, utc.tm_sec, now.tv_nsec / 1000);
}

}  // namespace

std::string shortened(std::string_view text, size_t size) {
  return text.size() <= size ? std::string(text) : std::string(text.substr(0, size)) + "...";
}

void Reply::say(Level level, std::string_view text) {
  std::string message = timestamp() + ": " + shortened(text, kLongestMessage);
  size_t used = message.size();
  for (const Message& earlier : messages) used += sizeof earlier + earlier.text.size();
  if (level >= Level::error || used <= kRoomForNotes) messages.push_back({level, std::move(message)});
}

void Reply::succeed(std::string text) {
  status = Status::success;
  result = std::move(text);
}

void Reply::refuse(std::string_view cause) {
  status = Status::failed;
  say(Level::error, cause);
}

void Reply::fail(std::string_view code, std::string_view cause) {
  refuse(cause);
  result = "Exception during job process";
  messages.push_back({Level::structured_error, to_text({{"errCode", code}, {"op_name", name}, {"job_type", type}})});
}

void Reply::fail_by_exception() {
  try {
    throw;
  } catch (const Unsupported& error) {
    fail("unsupported", error.what());
  } catch (const std::bad_alloc&) {
    fail("out_of_memory", "out of memory; check the shapes, or lower process_num");
  } catch (const std::exception& error) {
    fail("invalid", error.what());
  }
}

std::string Reply::to_json() const {
  Json info = Json::array();
  for (const Message& message : messages)
    info.push_back({{"index", info.size()}, {"level", static_cast<int>(message.level)}, {"message", message.text}});
  return to_text({{"status", kStatusNames[static_cast<size_t>(status)]},
                  {"source_id", id.source},
                  {"job_id", id.job},
                  {"job_type", type},
                  {"fusion_op_name", name},
                  {"result", result},
                  {"process_info", info}});
}

void Reply::adopt(const std::string& json) {
  const Json other = Json::parse(json);
  status = other.at("status") == "SUCCESS" ? Status::success : Status::failed;
  result = other.at("result").get<std::string>();
  messages.clear();
  for (const Json& message : other.at("process_info"))
    messages.push_back({message.at("level").get<Level>(), message.at("message").get<std::string>()});
}

}  // namespace kiln::serve
