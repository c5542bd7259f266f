package fault

import (
	"strconv"
	"strings"
)

// Ranges writes ascending numbers, such as ranks or CPUs, as "2,5-7".
func Ranges(numbers []int) string {
	var runs []string
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		run := strconv.Itoa(numbers[first])
		if last > first {
			run += "-" + strconv.Itoa(numbers[last])
		}
		runs = append(runs, run)
		first = last + 1
	}
	return strings.Join(runs, ",")
}
