# `vagrant up` builds and installs Paddock in a Debian machine and runs the profile tests; `vagrant up ubuntu` does the
# same in Ubuntu. After editing profiles/, `vagrant provision` runs them again.

BOXES = { "debian" => "bento/debian-12", "ubuntu" => "bento/ubuntu-24.04" }.freeze
LIBVIRT_BOXES = { "debian" => "debian/bookworm64", "ubuntu" => "cloud-image/ubuntu-24.04" }.freeze
SOURCES = %w[
  Cargo.toml Cargo.lock LICENSE README.md benches docs examples integration/vagrant packaging profiles schema src tests
].freeze
CPUS = 2
MEMORY_MB = 4096

Vagrant.configure("2") do |config|
  # The checkout is uploaded by each provisioning. A synced folder would need NFS or guest additions, or, with
  # rsync, would be stale when `vagrant provision` runs.
  config.vm.synced_folder ".", "/vagrant", disabled: true

  BOXES.each do |name, box|
    config.vm.define name, primary: name == "debian", autostart: name == "debian" do |machine|
      machine.vm.box = box
      machine.vm.provider "virtualbox" do |virtualbox|
        virtualbox.cpus = CPUS
        virtualbox.memory = MEMORY_MB
      end
      machine.vm.provider "libvirt" do |libvirt, override|
        override.vm.box = LIBVIRT_BOXES[name]
        libvirt.cpus = CPUS
        libvirt.memory = MEMORY_MB
      end
    end
  end

  config.vm.provision "shell", privileged: false, inline: "rm -rf upload && mkdir upload"
  Dir.glob(SOURCES, base: __dir__).each do |path|
    config.vm.provision "file", source: File.join(__dir__, path), destination: "upload/#{path}"
  end
  config.vm.provision "shell", privileged: false, inline: "bash upload/integration/vagrant/provision"
end
