/* How a Java, Scala or Kotlin method is shown. */
#pragma once

/* As the VM spells them. `file` is NULL where the class does not name its source. */
struct hotspot_spelling {
    const char *class_name, *method, *signature, *file;
};

struct hotspot_names {
    char *package;   /* "com.shop" */
    char *name;      /* "com.shop.Parser.next" */
    char *full_name; /* "com.shop.Parser.next(java.lang.String, int)" */
    char *path;      /* "com/shop/Parser.java", or "" */
};

struct hotspot_names hotspot_names_create(struct hotspot_spelling spelling);
void hotspot_names_clear(struct hotspot_names *names);

/* "com.shop.Account" or "int[]", from the VM's spelling. The caller frees it. */
char *hotspot_shown_class_name(const char *class_name);
