/* The SLEEF functions behind the promise. The "cinz" family uses no FMA, so it gives the same bits
 * on every instruction set. The FMA family does not match it, and unsuffixed names, like libm,
 * choose at run time. */
#ifndef TKD_SLEEF_NAMES_H
#define TKD_SLEEF_NAMES_H

/* On POWER, sleef.h brings in altivec.h, which takes these three words for itself. */
#pragma push_macro("bool")
#pragma push_macro("vector")
#pragma push_macro("pixel")
#include <sleef.h>
#pragma pop_macro("bool")
#pragma pop_macro("vector")
#pragma pop_macro("pixel")

#define tkd_expf Sleef_cinz_expf1_u10purec

#define tkd_exp Sleef_cinz_expd1_u10purec
#define tkd_log Sleef_cinz_logd1_u10purec
#define tkd_pow Sleef_cinz_powd1_u10purec

#endif
