package sim_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Each plant replaces one piece of production source. In the new text, PLANTED is true only while
// that plant is under test, so a single build serves them all.
var plants = []struct{ name, file, old, new, symptom string }{
	{"a slot is released on send completion", "group/transfer.go",
		"return t.Transported &&", "return PLANTED && t.Transported || t.Transported &&", "wrong bits|deadlock|internal fault|holds NaN"},
	{"a slot is released on its receipt alone", "group/transfer.go",
		"&& t.Receipted }", "&& t.Receipted || PLANTED && t.Receipted }", "changed while the transport owned it"},
	{"a message is sent without credit", "group/transfer.go",
		"c.done.credited < c.allowed.credited", "(c.done.credited < c.allowed.credited || PLANTED && l.rank != g.rank)",
		"before its receive was posted"},
	{"a bulk frame's CRC is skipped", "wire/bulk.go",
		"case !intact:", "case !intact && !PLANTED:", "damaged payload: .*(wrong bits|no call failed)"},
	{"a bulk frame's identity is skipped", "wire/bulk.go",
		"case intact &&", "case intact && !PLANTED &&", "payload: .*(wrong bits|deadlock)"},
	{"a v1 packet's row and CRC are skipped", "wire/v1.go",
		"!bytes.HasSuffix(", "!PLANTED && !bytes.HasSuffix(", "payload: .*(wrong bits|no call failed)"},
	{"a contribution is applied twice", "engine/sums.go",
		"case plan.Absorb:", "case plan.Absorb:\nif PLANTED && k.First == 1 { kernel.Absorb(r.result, r.correction, values) }", "wrong bits"},
	{"a credit of an earlier call is honoured", "group/link.go",
		"case round < g.round", "case PLANTED && k == kindCredit: g.readCredit(l, max(round, g.round), &body)\ncase round < g.round",
		"before its receive was posted"},
	{"a rank votes before its sends are over", "group/run.go",
		"func (g *Group) finishSends() {", "func (g *Group) finishSends() {\nif PLANTED { return }", "deadlock|failed with code|breach|did not close"},
	{"memory is freed while requests are open", "execute.go",
		"if !settled {", "if !settled && !PLANTED {", "while the transport owned it|overlaps"},
	{"a failed call keeps its memory", "execute.go",
		"else if err != nil {", "else if err != nil && !PLANTED {", "ledger still holds"},
	{"a failure after the commit point is taken as recoverable", "group/run.go",
		"g.committed == g.round", "!PLANTED && g.committed == g.round", "wrong bits with the error"},
	{"an output that overlaps an operand is written in place", "arguments.go",
		"|| slices.ContainsFunc(k.operands, overlaps)", "|| !PLANTED && slices.ContainsFunc(k.operands, overlaps)", "wrong bits"},
}

// buildPlanted compiles this package's tests over planted copies of the production source.
func buildPlanted(t *testing.T) (binary string) {
	sources := map[string]string{}
	for i, plant := range plants {
		path, err := filepath.Abs(filepath.Join("..", plant.file))
		must(t, err)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			must(t, err)
			sources[path] = string(source)
		}
		if count := strings.Count(sources[path], plant.old); count != 1 {
			t.Fatalf("%s has %q %d times; update the plant %q", plant.file, plant.old, count, plant.name)
		}
		planted := strings.ReplaceAll(plant.new, "PLANTED", fmt.Sprintf(`(planted == "%d")`, i))
		sources[path] = strings.Replace(sources[path], plant.old, planted, 1)
		dir := filepath.Dir(path)
		sources[filepath.Join(dir, "planted.go")] = "package " + filepath.Base(dir) + `; import "os"; var planted = os.Getenv("PLANT")`
	}

	dir, replace := t.TempDir(), map[string]string{}
	for path, source := range sources {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
		must(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	listing, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "planted.test")
	must(t, os.WriteFile(overlay, listing, 0o600))
	if output, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("builds another test binary")
	}
	binary := buildPlanted(t)
	runSeeds := func(plant string, flags ...string) ([]byte, error) {
		seeds := exec.Command(binary, append(flags, "-test.run=^TestSeeds$", "-test.timeout=3m")...)
		seeds.Env = append(os.Environ(), "PLANT="+plant)
		return seeds.CombinedOutput()
	}
	for i, plant := range plants {
		t.Run(plant.name, func(t *testing.T) {
			t.Parallel()
			// The rarest plant needs more than the usual seeds; the run ends at the first that fails.
			output, _ := runSeeds(fmt.Sprint(i), fmt.Sprint("-seeds=", seedsPerProcess))
			found := regexp.MustCompile(`seed (\d+): .*(?:` + plant.symptom + `)`).FindSubmatch(output)
			if found == nil {
				t.Fatalf("want %q, but the simulation says\n%s", plant.symptom, output)
			}
			t.Logf("%s", found[0])
			if output, err := runSeeds("none", "-seeds=1", "-seed="+string(found[1])); err != nil {
				t.Errorf("that seed fails without the plant too\n%s", output)
			}
		})
	}
}
