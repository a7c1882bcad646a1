package engines

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A pod is one that containerd runs for the test, in the kubelet's place.
type pod struct {
	t        *testing.T
	id, logs string
	config   message
	remove   func()
}

// ownPIDs is the NamespaceOption that the kubelet gives by default: a PID namespace for each container.
var ownPIDs = number(2, 1)

// eachHandler runs a test under the RuntimeClass in deploy/, and under gVisor's shim if there is one.
func eachHandler(t *testing.T, test func(t *testing.T, handler string)) {
	t.Parallel()
	class := regexp.MustCompile(`(?m)^handler: (.+)$`).FindStringSubmatch(readFile("../../deploy/runtimeclass.yaml"))
	if class == nil {
		t.Fatal("the RuntimeClass names no handler")
	}
	handlers := []string{class[1]}
	if *shimPath != "" {
		handlers = append(handlers, "runsc")
	}
	for _, handler := range handlers {
		t.Run(handler, func(t *testing.T) { test(t, handler) })
	}
}

// startPod takes the fields of a NamespaceOption.
func startPod(t *testing.T, handler string, namespaces message) pod {
	t.Helper()
	if err := startContainerd(); err != nil {
		t.Fatal(err)
	}
	// Until the CRI plugin has heard of the image, it would pull it.
	await(t, image, func() string {
		status, err := tryCRI("ImageService/ImageStatus", nested(1, text(1, image)))
		return fmt.Sprint(string(status), err)
	})
	name := newName()
	parent := cgroupParent + "/" + name
	if *systemd {
		parent = strings.Replace(cgroupParent, ".", "-"+name+".", 1)
	}
	p := pod{t: t, logs: t.TempDir()}
	metadata := nested(1, text(1, name), text(2, name), text(3, "default"))
	p.config = slices.Concat(metadata, text(2, "pod"), text(3, p.logs), nested(8, text(1, parent), nested(2, nested(1, namespaces))))
	p.id = callCRI(t, "RunPodSandbox", nested(1, p.config), text(2, handler)).text(1)
	p.remove = sync.OnceFunc(func() {
		callCRI(t, "StopPodSandbox", text(1, p.id))
		callCRI(t, "RemovePodSandbox", text(1, p.id))
	})
	t.Cleanup(p.remove)
	return p
}

func (p pod) address() string { return callCRI(p.t, "PodSandboxStatus", text(1, p.id)).text(1, 5, 1) }

// A member is a container of a pod.
type member struct {
	t       *testing.T
	id, log string
}

// create takes the fields of a NamespaceOption, and further ones of a ContainerConfig.
func (p pod) create(namespaces message, command []string, fields ...message) member {
	p.t.Helper()
	name := newName()
	const defaultSeccomp = 15
	fields = append(fields, nested(1, text(1, name)), nested(2, text(1, image)), text(3, command...), text(11, name),
		nested(15, nested(2, nested(3, namespaces), nested(defaultSeccomp))))
	id := callCRI(p.t, "CreateContainer", text(1, p.id), nested(2, fields...), nested(3, p.config)).text(1)
	return member{p.t, id, filepath.Join(p.logs, name)}
}

func (p pod) start(namespaces message, script string, fields ...message) member {
	p.t.Helper()
	m := p.create(namespaces, []string{"sh", "-c", script}, fields...)
	callCRI(p.t, "StartContainer", text(1, m.id))
	return m
}

func (m member) exec(script string) result {
	m.t.Helper()
	reply := callCRI(m.t, "ExecSync", text(1, m.id), text(2, "sh", "-c", script))
	return result{strings.TrimSpace(reply.text(1)), strings.TrimSpace(reply.text(2)), reply.number(3)}
}

func (m member) awaitLog(want string) {
	m.t.Helper()
	await(m.t, want, func() string { return readFile(m.log) })
}

// wait returns the container's exit status.
func (m member) wait() int {
	m.t.Helper()
	const exited = 2
	var status message
	await(m.t, fmt.Sprint("state ", exited), func() string {
		status = callCRI(m.t, "ContainerStatus", text(1, m.id))
		return fmt.Sprint("state ", status.number(1, 3))
	})
	return status.number(1, 7)
}

func TestPod(t *testing.T) {
	short(t)
	eachHandler(t, func(t *testing.T, handler string) {
		p := startPod(t, handler, ownPIDs)
		volume := nested(7, text(1, "/shared"), text(2, t.TempDir()))
		web := p.start(ownPIDs, "echo web >/private; echo volume >/shared/file; echo memory >/dev/shm/file; exec httpd -f -h /www", volume)
		await(t, "served", func() string { return fetch(p.address()) })

		client := p.start(ownPIDs, "wget -qO- http://127.0.0.1; echo aside >&2; exec probe idle", volume)
		client.awaitLog("stdout F served")
		client.awaitLog("stderr F aside")
		equal(t, "what the containers share", client.exec("hostname; cat /shared/file /dev/shm/file; echo aside >&2; exit 3"), result{"pod\nvolume\nmemory", "aside", 3})
		equal(t, "what they do not", client.exec("cat /proc/1/comm; pidof httpd; cat /private").stdout, "probe")
		contains(t, "the pod's address", web.exec("ip address").output(t), "inet "+p.address()+"/")
		if !underRunc() {
			contains(t, "the kernel's release", web.exec("uname -r").output(t), "redoubt")
		}

		callCRI(t, "StopContainer", text(1, client.id), number(2, int64(patience.Seconds())))
		equal(t, "exit status after SIGTERM", client.wait(), 0)
		callCRI(t, "RemoveContainer", text(1, client.id))
		equal(t, "the page once the other has gone", fetch(p.address()), "served\n")

		p.remove()
		for _, left := range leftovers() {
			if strings.Contains(left, p.id) || strings.Contains(left, web.id) || strings.Contains(left, client.id) {
				t.Errorf("left behind: %s", left)
			}
		}
	})
}

func TestPodOutlivesItsContainers(t *testing.T) {
	long(t)
	eachHandler(t, func(t *testing.T, handler string) {
		p := startPod(t, handler, ownPIDs)
		equal(t, "exit status", p.start(ownPIDs, "exit 9").wait(), 9)

		_, err := tryCRI("RuntimeService/StartContainer", text(1, p.create(ownPIDs, []string{"no-such-program"}).id))
		contains(t, "the error", fmt.Sprint(err), "no-such-program")

		stubborn := p.start(ownPIDs, "echo ready; exec sleep 1000")
		stubborn.awaitLog("ready")
		_, err = tryCRI("RuntimeService/ExecSync", text(1, stubborn.id), text(2, "sleep", "1000"), number(3, 1))
		contains(t, "a probe that takes too long", fmt.Sprint(err), "timeout")
		callCRI(t, "StopContainer", text(1, stubborn.id), number(2, 1))
		equal(t, "exit status after SIGKILL", stubborn.wait(), 137)

		p.start(ownPIDs, "httpd -f -h /www")
		await(t, "served", func() string { return fetch(p.address()) })
	})
}

func TestPodCanShareProcesses(t *testing.T) {
	long(t)
	eachHandler(t, func(t *testing.T, handler string) {
		p := startPod(t, handler, nil)
		first, second := p.start(nil, "echo ready; exec sleep 1000"), p.start(nil, "exec probe idle")
		first.awaitLog("ready")
		await(t, "killed", func() string { return second.exec("killall sleep && echo killed").stdout })
		equal(t, "exit status", first.wait(), 143)
		equal(t, "the other", second.exec("echo alive").output(t), "alive")
	})
}

func TestContainerOfAPodSeesItsLimit(t *testing.T) {
	long(t)
	eachHandler(t, func(t *testing.T, handler string) {
		limit := func(bytes int64) message { return nested(1, number(4, bytes)) }
		m := startPod(t, handler, ownPIDs).start(ownPIDs, "exec probe idle", nested(15, limit(128<<20)))
		equal(t, "the limit", m.exec(memoryLimit).output(t), fmt.Sprint(128<<20))
		equal(t, "exit status over the limit", m.exec("exec probe hog 300").status, 137)
	})
}

func TestCtr(t *testing.T) {
	long(t)
	t.Parallel()
	if err := startContainerd(); err != nil {
		t.Fatal(err)
	}
	ctr := func(args ...string) result {
		t.Helper()
		return attempt(t, nil, append([]string{"ctr", "--namespace", "k8s.io"}, args...)...)
	}
	run := func(flag, id string, command ...string) result {
		t.Helper()
		return ctr(append([]string{"run", flag, "--runc-binary", installed, "--cgroup", filepath.Join("/", cgroupParent, id), image, id}, command...)...)
	}
	equal(t, "run", run("--rm", newName(), "sh", "-c", "echo out; echo aside >&2; exit 7"), result{"out", "aside", 7})

	id := newName()
	run("--detach", id).output(t)
	equal(t, "exec", ctr("tasks", "exec", "--exec-id", "e", id, "cat", "/proc/1/comm").output(t), "probe")
	contains(t, "metrics", ctr("tasks", "metrics", id).output(t), "memory.usage")
	ctr("tasks", "pause", id).output(t)
	ctr("tasks", "resume", id).output(t)
	ctr("tasks", "delete", "--force", id).output(t)
	ctr("containers", "delete", id).output(t)
}
