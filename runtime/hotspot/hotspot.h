/* What reports need to know of Java's frames. */
#pragma once

#define HOTSPOT_LIBRARY "libjvm.so"
/* The module of the VM's stubs and adapters. Like the packages, it is a MODULE_JAVA. */
#define HOTSPOT_STUB_MODULE "[hotspot]"
