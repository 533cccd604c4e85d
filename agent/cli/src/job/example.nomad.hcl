# A small web server. Start it with `troupe job run example.nomad.hcl`, and find
# its address with `troupe service info example`.
job "example" {
  # A service runs until it is stopped. The other types are batch, system and
  # sysbatch.
  type = "service"

  # A new version replaces one allocation at a time. If that does not become
  # healthy, the last good version comes back.
  update {
    max_parallel     = 1
    min_healthy_time = "2s"
    auto_revert      = true
  }

  # The tasks of a group run together on one node, `count` times over.
  group "web" {
    count = 1

    # A port with no `static` number gets a free one.
    network {
      port "http" {}
    }

    service {
      name     = "example"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "server" {
      # raw_exec runs a program with no isolation, and is on in a dev agent.
      # exec gives it namespaces and limits of its own.
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["-m", "http.server", "--bind", "${NOMAD_IP_http}", "--directory", "local", "${NOMAD_PORT_http}"]
      }

      template {
        destination = "local/index.html"
        data        = "Hello from {{ env \"NOMAD_ALLOC_NAME\" }}\n"
      }

      # In MHz and MiB.
      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
