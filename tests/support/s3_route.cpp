// Prints, as JSON, where the program would send its requests for a bucket. It sends none.

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "storage/s3/route.hpp"

int main(int count, char** words) {
  using namespace corpuscat;
  if (count != 2) return 2;
  try {
    const S3Settings settings;
    const Route route = route_to(words[1], settings);
    std::cout << nlohmann::json{{"url", route.scheme + "://" + route.host + route.path},
                                {"proxy", route.proxy},
                                {"proxy_login", route.proxy_login},
                                {"region", settings.region},
                                {"ca_bundle", settings.ca_bundle},
                                {"is_anonymous", settings.is_anonymous},
                                {"requester_pays", settings.requester_pays},
                                {"attempts", settings.attempts},
                                {"timeout_seconds", settings.timeout_seconds}};
  } catch (const DataError& error) {
    std::cerr << error.faults()[0].message();
    return 1;
  }
}
