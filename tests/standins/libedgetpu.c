/* Stands in for the part of libedgetpu that edgetpu_c.h declares and that opens no chip. */
#include <stdio.h>
#include <stdlib.h>

struct edgetpu_device { int type; const char *path; };

const char *edgetpu_version(void) {
    static char text[80];
    const char *runtime = getenv("STANDIN_RUNTIME");
    snprintf(text, sizeof text, "BuildLabel(stand-in), RuntimeVersion(%s)", runtime ? runtime : "14");
    return text;
}

struct edgetpu_device *edgetpu_list_devices(size_t *count) {
    *count = !getenv("STANDIN_UNPLUGGED");
    if (!*count) return NULL;
    struct edgetpu_device *found = malloc(sizeof *found);
    int usb = getenv("STANDIN_USB") != NULL;
    *found = (struct edgetpu_device){usb, usb ? "/sys/bus/usb/devices/2-1" : "/dev/apex_0"};
    return found;
}

void edgetpu_free_devices(struct edgetpu_device *devices) { free(devices); }
