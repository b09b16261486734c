"""ROS's messages and files, of which our own recordings and the RealSense SDK's are also made."""
