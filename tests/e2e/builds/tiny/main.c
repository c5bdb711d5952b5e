#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *mark(void);

/* The server's environment shows which build started it. A "broken" one fails only when it is to serve. */
int main(int argc, char **argv) {
    for (int i = 0; i < argc; i++) {
        if (!strcmp(mark(), "broken") && !strcmp(argv[i], "--alias")) abort();
    }
    if (!strcmp(strrchr(argv[0], '/'), "/llama")) {
        if (argc < 2 || strcmp(argv[1], "serve")) return puts("Usage: llama <command>\n  serve\n  cli") < 0;
        argv++;
    }
    setenv("BUILD_MARK", mark(), 1);
    argv[0] = SERVER;
    return execv(SERVER, argv);
}
