# A Debian machine whose own kernel runs every scenario, with no VM inside it.
#
#   vagrant up
#   vagrant ssh -c "sudo testbed run rxe-incast"

Vagrant.configure("2") do |config|
  config.vm.box = "debian/bookworm64"
  config.vm.hostname = "rdma-testbed"
  # rsync needs no guest additions and no NFS server, with either provider.
  config.vm.synced_folder ".", "/vagrant", type: "rsync",
    rsync__exclude: [".git/", ".venv/", "results/"]

  [:libvirt, :virtualbox].each do |provider|
    config.vm.provider provider do |machine|
      machine.cpus = 2
      machine.memory = 3072
    end
  end

  config.vm.provision "shell", env: { "TESTBED_VENV" => "/opt/rdma-testbed" }, inline: <<~SHELL
    set -e
    /vagrant/scripts/setup
    ln -sf "$TESTBED_VENV/bin/testbed" /usr/local/bin/testbed
  SHELL
end
