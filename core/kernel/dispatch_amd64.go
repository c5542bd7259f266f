//go:build !purego

package kernel

import "github.com/klauspost/cpuid/v2"

func assemblySets() (sets []*Set) {
	if cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512DQ, cpuid.AVX512VL, cpuid.BMI2) {
		sets = append(sets, &avx512)
	}
	if cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3) {
		sets = append(sets, &avx2)
	}
	return sets
}
