// The emulated GPU's memory. The host cannot touch it, and every access of a kernel's is checked.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <stdexcept>

// Fresh memory is full of these, which make a NaN.
constexpr int Poison = 0xff;

struct Allocation {
    size_t bytes;
    char *backing;
    int device;  // -1: pinned
};

class Memory {
    std::map<uint64_t, Allocation> allocations;

    static char *map(size_t bytes, int protection) {
        return static_cast<char *>(
            mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    }

public:
    uint64_t allocate(size_t bytes, int device) {
        char *backing = map(bytes, PROT_READ | PROT_WRITE);
        std::memset(backing, Poison, bytes);
        const auto address = uint64_t(device < 0 ? backing : map(bytes, PROT_NONE));
        allocations[address] = {bytes, backing, device};
        return address;
    }

    void free(uint64_t address) {
        const Allocation allocation = allocations.at(address);
        munmap(allocation.backing, allocation.bytes);
        if (allocation.device >= 0) {
            munmap(reinterpret_cast<void *>(address), allocation.bytes);
        }
        allocations.erase(address);
    }

    size_t held(bool pinned_too) const {
        size_t bytes = 0;
        for (const auto &[address, allocation] : allocations) {
            bytes += pinned_too || allocation.device >= 0 ? allocation.bytes : 0;
        }
        return bytes;
    }

    // Gives null unless one allocation has all the bytes.
    char *reach(uint64_t address, size_t bytes, int *device = nullptr) const {
        auto found = allocations.upper_bound(address);
        if (found == allocations.begin() ||
            address + bytes > (--found)->first + found->second.bytes) {
            return nullptr;
        }
        if (device) {
            *device = found->second.device;
        }
        return found->second.backing + (address - found->first);
    }
};

inline Memory memory;
