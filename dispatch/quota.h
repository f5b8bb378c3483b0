#ifndef TKD_QUOTA_H
#define TKD_QUOTA_H

#include <stddef.h>

/* The CPUs' worth of time that this process's control groups allow, rounded up; or SIZE_MAX. */
size_t tkd_cpu_quota(void);

#endif
