/* The native methods of Scenes.java. */
#include <jni.h>
#include <unistd.h>

__attribute__((noinline)) static void call_back(JNIEnv *env, jclass scenes)
{
    (*env)->CallStaticVoidMethod(env, scenes, (*env)->GetStaticMethodID(env, scenes, "up", "()V"));
    __asm__ volatile("");
}

JNIEXPORT void Java_shop_Scenes_down(JNIEnv *env, jclass scenes)
{
    call_back(env, scenes);
    __asm__ volatile("");
}

/* Nothing on its way to the kernel saves fp, which its interpreted caller needs. */
JNIEXPORT void Java_shop_Scenes_pause(void)
{
    for (;;)
        pause();
}
