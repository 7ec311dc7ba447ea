const char loader[] __attribute__((section(".interp"), used)) = "/no/such/loader";
int main() {}
