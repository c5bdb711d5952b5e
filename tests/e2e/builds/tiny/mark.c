const char *mark(void) {
    return "first";
}
