"""`depthmark devices`."""


def devices() -> None:
    """List the RealSense cameras that are plugged in, and their depth modes."""
    from depthmark.stream.sources.realsense import USB_2, format_modes, list_devices

    for device in list_devices():
        details = {"firmware": device.firmware, "USB": device.usb}
        known = [f"{name} {value}" for name, value in details.items() if value]
        print(f"realsense:{device.serial}", device.name, *known, sep="  ")
        print(f"  {format_modes(device.modes)}")
        if device.on_usb_2:
            print(f"  It is {USB_2}.")
