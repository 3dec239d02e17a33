// Ordinary use of nlohmann-json.
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

struct Order {
  std::string customer;
  std::vector<int> items;
  std::map<std::string, double> prices;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, customer, items, prices)

std::string reprice(const std::string &text) {
  auto orders = nlohmann::json::parse(text).get<std::vector<Order>>();
  for (auto &order : orders) order.prices["total"] = order.items.size();
  return nlohmann::json(orders).dump(2);
}

std::vector<std::uint8_t> pack(const nlohmann::json &value) {
  return nlohmann::json::to_cbor(nlohmann::json::from_msgpack(nlohmann::json::to_msgpack(value)));
}
