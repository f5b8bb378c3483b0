/* exp, log and pow. SLEEF's are the definition. Its "cinz" family uses no FMA, so it gives the same
 * bits on every instruction set. The FMA family does not match it, and unsuffixed names, like libm,
 * choose at run time. */
#ifndef TKD_ELEMENTARY_H
#define TKD_ELEMENTARY_H

#include "own_math.h"

#ifdef TKD_WITH_SLEEF

/* Declared here, since sleef.h brings in every intrinsic of the target, and so takes longer to
 * compile than most files do. tests/exactness/test_own_math.c compares these declarations with
 * sleef.h. */
TKD_PURE float Sleef_cinz_expf1_u10purec(float);
TKD_PURE double Sleef_cinz_expd1_u10purec(double);
TKD_PURE double Sleef_cinz_logd1_u10purec(double);
TKD_PURE double Sleef_cinz_powd1_u10purec(double, double);

#define tkd_expf Sleef_cinz_expf1_u10purec

#define tkd_exp Sleef_cinz_expd1_u10purec
#define tkd_log Sleef_cinz_logd1_u10purec
#define tkd_pow Sleef_cinz_powd1_u10purec

#else

#define tkd_expf tkd_own_expf

#define tkd_exp tkd_own_exp
#define tkd_log tkd_own_log
#define tkd_pow tkd_own_pow

#endif

#endif
