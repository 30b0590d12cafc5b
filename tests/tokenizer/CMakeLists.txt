# The program that tests/integration/test_tokenizer.py drives.
add_executable(encode_texts encode_texts.cpp)
target_link_libraries(encode_texts PRIVATE corpuscat_tokenizer hwy::hwy nlohmann_json::nlohmann_json)
