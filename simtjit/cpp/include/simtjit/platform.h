// What host code asks about the chip.
#pragma once
#include "acl.h"

namespace platform_ascendc {
enum class CoreMemType { UB };

struct PlatformAscendC {
    uint32_t GetCoreNumAiv() const {
        int64_t cores = 0;
        aclrtGetDeviceInfo(0, ACL_DEV_ATTR_VECTOR_CORE_NUM, &cores);
        return uint32_t(cores);
    }
    uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
    void GetCoreMemSize(CoreMemType, uint64_t& bytes) const { bytes = 248 * 1024; }
};

struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr) {
        static PlatformAscendC only;
        return &only;
    }
};
}  // namespace platform_ascendc
